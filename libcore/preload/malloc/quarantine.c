/*
 * An allocator hands a freed block straight out again, and a second free of it would then pass for
 * that of the new block. So the latest blocks are kept from the allocator for a while.
 *
 * They belong to stripes and not to threads, so the total is bounded and a thread's exit leaves
 * nothing to do. The tools read the slots, and count those chunks as cached.
 */

#include "libcore/preload/malloc/preload.h"

enum { LARGEST_BLOCK = 32 << 10 };

EXPORTED _Alignas(128) void *auscult_quarantine[ALLOC_LOG_STRIPES][QUARANTINE_SLOTS];

void quarantine_free(void *memory, size_t size)
{
    static PER_THREAD uint32_t count;
    if (size <= LARGEST_BLOCK)
        memory =
            __atomic_exchange_n(&auscult_quarantine[sites_stripe()][count++ % QUARANTINE_SLOTS],
                                memory, __ATOMIC_ACQ_REL);
    if (memory)
        real_allocator.free(memory);
}
