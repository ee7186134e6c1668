#pragma once

/*
 * Reads the objects of V8's heaps. Each worker thread has a heap of its own, but nothing here has
 * to know which: every way in starts at a word of a thread's stack.
 *
 * A tagged word is a Smi, with an integer in its upper half, or the address of an object plus 1. An
 * object starts with its map, which has its instance type. A field that cannot be read is 0, which
 * is of no type.
 */

#include "libcore/unwind/runtime.h"
#include "libcore/unwind/runtimes/node/tables.h"

/* The state of the runtime. */
struct v8 {
    struct runtime *runtime;
    struct runtime_memory *memory;
    struct v8_layout layout;
    struct map scripts; /* see script.h */
    size_t script_bytes;
    struct map idle_calls; /* see idle.h */
    const struct captured_stack *last_stack;

    /* What goes by address, and so is forgotten many times a second. */
    struct v8_recent {
        int64_t since_ns;
        struct map types;       /* of maps, each plus 1 */
        struct map code_starts; /* by an address in the code */
        struct map codeless;    /* by page: the address below which it has no code object */
        struct map owners;     /* the SharedFunctionInfo of code or bytecode that a frame has run */
        struct map call_sites; /* where their frames start in `frames`, and how many there are */
        VEC(struct frame) frames;
        struct map constructors, methods; /* see receiver.c */
    } recent;
};

enum { V8_WORD = 8, V8_TAG = 1, V8_NO_TYPE = -1 };

static inline bool v8_is_object(uint64_t word)
{
    return word % V8_WORD == V8_TAG;
}

static inline bool v8_is_smi(uint64_t word)
{
    return (uint32_t)word == 0;
}

static inline int32_t v8_smi(uint64_t word)
{
    return (int32_t)(word >> 32);
}

void v8_forget_recent(struct v8 *v8);

uint64_t v8_field(struct v8 *v8, uint64_t object, int64_t offset);
uint32_t v8_field32(struct v8 *v8, uint64_t object, int64_t offset);
/* Of a JavaScript object: where the properties in it begin, and where they end. */
int64_t v8_first_property(struct v8 *v8, uint64_t object);
int64_t v8_object_size(struct v8 *v8, uint64_t object);
/* Of any kind of FixedArray. A weak reference is given as a strong one. */
int32_t v8_array_length(struct v8 *v8, uint64_t array);
uint64_t v8_element(struct v8 *v8, uint64_t array, int64_t index);

/* The instance type of the objects that have this map, or V8_NO_TYPE if it is no map. */
int v8_type_of_map(struct v8 *v8, uint64_t map);
/* False for a `type` of 0, which stands for one that this version lacks. */
bool v8_has_type(struct v8 *v8, uint64_t object, int type);

/* Each of these three replaces the contents of `storage`. The bytes are empty if it fails. */
struct v8_bytes v8_read_bytes(struct v8 *v8, uint64_t address, int64_t size,
                              struct buffer *storage);
struct v8_bytes v8_read_byte_array(struct v8 *v8, uint64_t array, struct buffer *storage);
struct v8_bytes v8_read_bytecode(struct v8 *v8, uint64_t array, struct buffer *storage);

struct v8_text_visitor {
    /* Gets the next characters: Latin-1 if their `width` is 1, and UTF-16 if it is 2. */
    bool (*visit)(void *context, const void *units, size_t count, size_t width);
    void *context;
};

bool v8_is_string(struct v8 *v8, uint64_t object);
/* Visits at most the first `limit` characters of a string, piece by piece. */
bool v8_visit_string(struct v8 *v8, uint64_t string, uint32_t limit,
                     struct v8_text_visitor visitor);
/* Appends a name as UTF-8. A very long one is cut. */
bool v8_read_name(struct v8 *v8, uint64_t string, struct buffer *out);
