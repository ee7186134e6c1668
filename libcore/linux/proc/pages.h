#pragma once

/*
 * A process's pages, looked at without changing them. Reading one that is not resident would fault
 * it in: from swap, from a file whose mount may be dead, or as a new page table.
 */

#include "libcore/linux/proc/reader.h"
#include "libcore/linux/proc/region.h"

/* Of an entry in pagemap. A guard that madvise() has put in is kept like a page in swap. */
static inline enum page_state page_entry_state(uint64_t entry)
{
    enum { GUARD_BIT = 58, SWAPPED_BIT = 62, PRESENT_BIT = 63 };
    if (entry >> PRESENT_BIT)
        return PAGE_RESIDENT;
    return entry >> SWAPPED_BIT & 1 && !(entry >> GUARD_BIT & 1) ? PAGE_SWAPPED : PAGE_UNTOUCHED;
}

static inline bool page_entry_is_of_file(uint64_t entry)
{
    enum { FILE_BIT = 61 };
    return entry >> FILE_BIT & 1;
}

struct page_reader {
    struct reader *reader;
    pid_t tid;
    uint64_t page_size;
    struct read_result failure; /* after one, nothing more is tried */
};

/* An enum page_state for each of `count` pages from an address on. */
bool pages_read_states(struct page_reader *pages, uint64_t address, size_t count, uint8_t *states);
/* As reader_gather(), for pieces of pages that are known to be resident. */
bool pages_read(struct page_reader *pages, const uint64_t *addresses, size_t count, size_t size,
                void *out);
/* The same for any pages: what is not resident reads as zero. */
bool pages_read_if_resident(struct page_reader *pages, const uint64_t *addresses, size_t count,
                            size_t size, void *out);
