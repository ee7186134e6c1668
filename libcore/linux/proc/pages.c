#include "libcore/linux/proc/pages.h"

#include "libcore/linux/proc/procfs.h"

enum { ENTRIES_A_PIECE = 512, PIECES_A_TURN = 64 };

static bool gather(struct page_reader *pages, const char *file, const uint64_t *offsets,
                   size_t count, size_t size, void *out)
{
    if (pages->failure.error)
        memset(out, 0, count * size);
    else
        pages->failure = reader_gather(pages->reader, proc_path(pages->tid, 0, file).text, offsets,
                                       count, size, out);
    return !pages->failure.error;
}

static uint64_t entry_offset(const struct page_reader *pages, uint64_t address)
{
    return address / pages->page_size * sizeof(uint64_t);
}

bool pages_read_states(struct page_reader *pages, uint64_t address, size_t count, uint8_t *states)
{
    const size_t piece = CLAMP(count, 1U, (size_t)ENTRIES_A_PIECE);
    AUTO_FREE uint64_t *entries = alloc_resize(NULL, piece * PIECES_A_TURN, sizeof *entries);
    for (size_t done = 0; done < count;) {
        uint64_t offsets[PIECES_A_TURN];
        size_t pieces = 0;
        for (; pieces < PIECES_A_TURN && done + pieces * piece < count; pieces++)
            offsets[pieces] =
                entry_offset(pages, address + (done + pieces * piece) * pages->page_size);
        gather(pages, "pagemap", offsets, pieces, piece * sizeof *entries, entries);
        for (size_t i = 0; i < pieces * piece && done < count; i++)
            states[done++] = (uint8_t)page_entry_state(entries[i]);
    }
    return !pages->failure.error;
}

bool pages_read(struct page_reader *pages, const uint64_t *addresses, size_t count, size_t size,
                void *out)
{
    return gather(pages, "mem", addresses, count, size, out);
}

bool pages_read_if_resident(struct page_reader *pages, const uint64_t *addresses, size_t count,
                            size_t size, void *out)
{
    /* Nothing is mapped there, so a read fails and leaves zeros. */
    const uint64_t nowhere = UINT64_MAX;
    AUTO_FREE uint64_t *places = alloc_resize(NULL, count, sizeof *places);
    AUTO_FREE uint64_t *entries = alloc_resize(NULL, count, sizeof *entries);
    for (size_t i = 0; i < count; i++)
        places[i] = entry_offset(pages, addresses[i]);
    gather(pages, "pagemap", places, count, sizeof *entries, entries);
    for (size_t i = 0; i < count; i++)
        places[i] = page_entry_state(entries[i]) == PAGE_RESIDENT ? addresses[i] : nowhere;
    return pages_read(pages, places, count, size, out);
}
