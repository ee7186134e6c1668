#pragma once

/*
 * Reads Python's frames, and walks a thread's chain of them.
 *
 * Up to 3.10 each frame is an object in the heap, and is run by a call of its own of the
 * interpreter's loop. From 3.11 on, one such call runs many frames, which lie end to end in the
 * chunks of the thread's data stack; only a generator has its frame in its object. That call keeps
 * a record on the C stack: a _PyCFrame in 3.11, and later an entry frame, which is in the chain.
 */

#include "libcore/unwind/runtimes/python/code.h"
#include "libcore/unwind/runtimes/python/threads.h"

/* The `owner` of an entry frame. */
enum { PYTHON_OWNED_BY_C_STACK = 3 };

struct python_frame {
    uint64_t address, previous;
    uint64_t code_address, instruction;
    uint64_t stack_top;   /* the end of its values, while it is suspended */
    uint32_t tlbc_index;  /* which thread's copy of the bytecode it runs */
    bool is_in_generator; /* only known from 3.11 on */
    bool is_entry;        /* 3.11: the first that a call of the loop has run */
    bool is_placeholder;  /* an entry frame, which is no function's */
    /*
     * Up to 3.10: it has neither returned nor yielded. In 3.11 to 3.13: it is also the innermost of
     * its call of the loop. From 3.14 on: it has not returned.
     */
    bool is_active;

    /* python_resolve_frame() sets these. */
    struct python_code *code;
    uint64_t bytecode;
    int64_t offset; /* of its instruction, in bytes; negative before the first */

    uint64_t stack_address; /* as in struct heap_frame */
};

size_t python_frame_header_size(const struct python *python);
struct python_frame python_parse_frame(const struct python *python, uint64_t address,
                                       const struct python_copy *header);
bool python_read_frame(struct python *python, uint64_t address, struct python_frame *frame);
/* False unless it has a code object, and its instruction is one of that object's. */
bool python_resolve_frame(struct python *python, struct python_frame *frame);
/* Both of those for a generator or a coroutine. False if it is running or done, or is neither. */
bool python_read_suspended_frame(struct python *python, uint64_t generator,
                                 struct python_frame *frame);

/* Where the next frame in its chunk begins. */
uint64_t python_frame_end(const struct python *python, const struct python_frame *frame);
/* Tracebacks leave out a frame that is still being set up, or that only checks __init__'s result.
 */
bool python_frame_is_complete(const struct python_frame *frame);

struct python_chain {
    VEC(struct python_frame) frames; /* innermost first, without placeholders */
    bool is_cut;                     /* it is too long */
    bool is_broken;                  /* a link leads to no frame */
};

/* Where a walk reads from. */
struct python_walk {
    struct python *python;
    struct python_thread *thread;
    const struct python_state *state;
    const struct memory *c_stack; /* optional: the thread's, of the same moment as the frames */
};

/* Copies the data stack in one go, and gives the innermost frame's address. */
uint64_t python_begin_walk(const struct python_walk *walk);
/* Replaces the chain with the frames from that one outwards. */
void python_walk_frames(const struct python_walk *walk, uint64_t innermost,
                        struct python_chain *chain);
/* python_check_codes() for those of a chain. */
bool python_check_chain(struct python *python, const struct python_chain *chain);

/* All of the above, for a thread that stands still. */
void python_read_chain(const struct python_walk *walk, struct python_chain *chain);
