#pragma once

/*
 * Reads CPython 3.8 to 3.15. This is what the files of this folder share:
 *
 * - layout.h: where each version has its fields;
 * - objects.h: strings, dicts and attributes;
 * - code.h: a code object's name, file and lines;
 * - threads.h: from a tid to its PyThreadState; names and the GIL;
 * - frames.h: a thread's chain of frames, and running.h for one that runs while it is read;
 * - copy_plan.h: what a tracer copies of those at an event;
 * - waits.h: what a blocked thread waits for;
 * - asyncio.h: suspended tasks.
 */

#include "libcore/base/field.h"
#include "libcore/base/time_budget.h"
#include "libcore/unwind/runtime.h"
#include "libcore/unwind/runtimes/python/layout.h"

enum { PYTHON_WORD = sizeof(uint64_t) };

/* A variable of a module that is never assigned again, once it has been found. */
struct python_global {
    uint64_t value;
    uint64_t module_count; /* when the module was last found to be missing */
};

typedef VEC(uint64_t) python_addresses;

struct python {
    struct runtime *runtime;
    struct runtime_memory *memory;
    uint32_t version;
    struct python_layout layout;
    uint64_t runtime_state; /* _PyRuntime */
    struct range loop;      /* the frame offsets of _PyEval_EvalFrameDefault */

    struct {
        struct map by_address;
        size_t bytes;
        uint64_t type;
        bool may_be_of_forks; /* a tracer's copies have been read */
    } codes;

    struct {
        struct map by_tid;
        size_t pruned_count;
        uint64_t searches, list_heads, main_interpreter;
        struct time_budget searching;
        uint32_t pthread_tid; /* an offset */
        struct python_global active;
        char last_name[THREAD_NAME_SIZE]; /* outlives its thread, which any search may free */
    } threads;

    struct {
        python_addresses listed;
        struct python_global weak_set;
        uint32_t coroutine, node, interpreter_list, thread_list; /* offsets, once known */
        struct captured_stack *stack;
    } tasks;

    struct {
        uint64_t lock;
        pid_t owner;
        struct time_budget searching;
    } inferred;

    struct {
        uint64_t first, last; /* of the switches that have been seen without a gap */
        struct map holders;   /* by state: the last of those that gave it the GIL */
    } gil_history;

    /* Of the thread whose frames have just been read. */
    enum gil_state gil;
    uint64_t gil_switches;
};

static inline bool python_is_from(const struct python *python, unsigned minor)
{
    return python->version >= PYTHON_VERSION(minor, 0);
}

/* The start of one of CPython's structures. */
struct python_copy {
    char bytes[512];
};

/* The offset may come from the target, so one beyond the copy gives 0. */
static inline uint64_t python_field(const struct python_copy *copy, uint32_t offset, size_t size)
{
    return offset <= sizeof copy->bytes - size ? field_number(copy->bytes, offset, size) : 0;
}

/* From 3.14 on, the references in a frame have tags in their lowest bits. */
static inline uint64_t python_untagged(uint64_t reference)
{
    return reference & ~UINT64_C(3);
}
