#pragma once

/*
 * Reads many small ranges of a runtime's memory at once. A range costs the kernel about as much as
 * a few kilobytes do, so those that lie close together are read as one.
 */

#include "libcore/unwind/runtime_memory.h"

/* Only room to work in. Zero is an empty one. */
struct runtime_batch {
    VEC(struct read_request *) sorted;
    VEC(struct read_request) spans;
    struct buffer bytes;
};

void runtime_batch_free(struct runtime_batch *batch);
/* As runtime_read() for each, in no particular order. One that fails may fail its neighbours. */
void runtime_batch_read(struct runtime_batch *batch, struct runtime_memory *memory,
                        struct read_request *requests, size_t count);
