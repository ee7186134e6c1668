#pragma once

/*
 * Walks glibc's malloc in a memory snapshot of a 64-bit process, without its symbols. The bytes are
 * untrusted: every step is checked, and no chunk is visited twice.
 */

#include "libcore/base/error.h"
#include "libcore/instruments/heap/model/heap.h"

struct glibc {
    unsigned minor_version;
    struct range data; /* where its variables are */
    bool is_wrapped; /* its chunks are not the program's blocks, so only the free ones are inert */
    uint64_t quarantine; /* the address of mallocdebug's, or 0 */
};

/*
 * Fills an empty heap. Fails with ERROR_UNFIT for a layout that it does not know, and with
 * ERROR_AMBIGUOUS for a corrupt one. The text has no remedy yet.
 */
bool arenas_walk(const struct memory_snapshot *snapshot, const struct glibc *glibc,
                 struct heap *heap, struct error *error);
