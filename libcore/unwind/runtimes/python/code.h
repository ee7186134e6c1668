#pragma once

/*
 * The code objects that have been met, by their addresses.
 *
 * Python frees code, as that of a module after its import, and the next code object often gets the
 * same address; so may its name. So what is known of one counts only after python_check_codes().
 */

#include "libcore/unwind/runtimes/python/python.h"

enum { PYTHON_CODE_SIGNS = 4 };

/* It stays in place until python_trim_codes() or python_free_codes(). */
struct python_code {
    uint64_t address;
    struct buffer name, file, line_table;
    int32_t first_line;
    uint64_t bytecode, bytecode_size;
    uint64_t body_offset;     /* the instructions before this one only set up the frame */
    uint64_t exception_table; /* a bytes object */
    uint32_t local_count, stack_size;
    struct map lines; /* by offset */

    /* Memory that differs in any other code object at this address. */
    struct range signs[PYTHON_CODE_SIGNS];
    uint64_t hashes[PYTHON_CODE_SIGNS];
    uint64_t checked; /* the generation of the memory in which they were last found unchanged */
    bool is_known;
};

/* NULL if there is no code object at that address. */
struct python_code *python_find_code(struct python *python, uint64_t address);

typedef VEC(struct python_code *) python_code_list;
/* Whether they all still are what they were. Any that is not is read anew when next asked for. */
bool python_check_codes(struct python *python, const python_code_list *codes);

struct python_place {
    struct frame frame;
    unsigned line;
    struct range offsets; /* of that line's instructions */
    /* For running.c: the code that the instruction has mostly been seen to call, and by what lead.
     */
    uint64_t usual_callee;
    unsigned lead;
};

/* The line of the instruction at an offset, which is negative before the first. */
struct python_place *python_code_place(struct python *python, struct python_code *code,
                                       int64_t offset);

/* Whether it is that function or method of a file whose path ends so. */
bool python_code_is(struct python_code *code, const char *file, const char *function);

/* Forgets all of them if they take too much memory. */
void python_trim_codes(struct python *python);
void python_free_codes(struct python *python);
