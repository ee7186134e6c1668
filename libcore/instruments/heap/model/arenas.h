#pragma once

/*
 * Lists the blocks of glibc's malloc in a memory snapshot of a 64-bit process, without its symbols.
 * The bytes are untrusted: every step is checked, and no chunk is visited twice.
 *
 * 1. chunk_ranges.c finds the main arena by its shape in libc's data, and follows the ring of
 *    arenas. The main arena has one range of chunks, from sbrk; any other has a chain of heaps.
 * 2. mapped_chunks.c adds the large blocks that have a mapping each.
 * 3. arenas.c steps through each range by the sizes of its chunks. A chunk is in use if the header
 *    of the next one says so.
 * 4. caches.c takes out the chunks in thread caches and fast bins, which are free but look used.
 */

#include "libcore/base/error.h"
#include "libcore/instruments/heap/model/heap.h"

struct glibc {
    unsigned minor_version;
    struct range data;   /* where its variables are */
    bool is_wrapped;     /* by mallocdebug: the program's blocks lie inside its chunks */
    uint64_t quarantine; /* the address of QUARANTINE_SYMBOL, or 0 */
};

/*
 * Fills an empty heap. Fails with ERROR_UNFIT for a layout that it does not know, and with
 * ERROR_AMBIGUOUS for a corrupt one. The text has no remedy yet.
 */
bool arenas_walk(const struct memory_snapshot *snapshot, const struct glibc *glibc,
                 struct heap *heap, struct error *error);
