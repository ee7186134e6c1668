#pragma once

/* The payloads of a profile's recording, other than its locations and stacks. */

#include "libcore/base/macros.h"

/* What a weight of 1 stands for: a time, an event, or an event of so many bytes. */
struct sampling_setup {
    const char *event; /* NULL if that is unknown */
    int64_t unit_ns, unit_bytes;
    bool has_all_states; /* blocked threads count too */
    bool is_by_ticks;    /* of our own clock, which may miss some */
    const char *kernel;
    bool is_exact; /* no samples, but every call's time, in no order */
};

/* They are numbered from 0. With the number of an earlier one, it renames that. */
struct numbered_thread {
    int64_t number, pid, tid;
    int64_t leader; /* the thread whose name its process has, which may be itself */
    const char *name;
};

/* If its weight is a time, that ends here. */
struct timed_sample {
    int64_t time_ns, thread, stack, weight;
    int64_t cpu; /* or -1 */
    bool is_blocked;
    int64_t calls; /* in an exact profile */
};

/* The instructions from this offset in the module up to the next row's have that location. */
struct code_row {
    int64_t offset, location;
    const char *callee; /* of the first of them, if that is a call; or NULL */
};

enum { MAX_FUNCTION_SIZE = 1 << 20 };

/* One function. Its first row gives its module and its start. */
struct function_code {
    int64_t machine;     /* as in an ELF header */
    int64_t modified_ns; /* of its file; 0 if unknown */
    const char *bytes;
    size_t size;
    const struct code_row *rows;
    size_t row_count;
};
