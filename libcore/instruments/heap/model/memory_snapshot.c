#include "libcore/instruments/heap/model/memory_snapshot.h"

#include <sys/mman.h>

void memory_snapshot_free(struct memory_snapshot *snapshot)
{
    region_map_free(&snapshot->map);
    vec_free(&snapshot->runs);
    vec_free(&snapshot->threads);
    if (snapshot->storage)
        munmap(snapshot->storage, snapshot->storage_size);
    *snapshot = (struct memory_snapshot){0};
}

const struct memory_copy *memory_snapshot_next_run(const struct memory_snapshot *snapshot,
                                                   uint64_t address, const struct memory_copy *hint)
{
    const struct memory_copy *runs = snapshot->runs.items;
    if (hint && address - hint->address < hint->size)
        return hint;
    const size_t index =
        vec_partition(&snapshot->runs, i, runs[i].address + runs[i].size <= address);
    return index < snapshot->runs.count ? &runs[index] : NULL;
}

void memory_snapshot_read(const struct memory_snapshot *snapshot, uint64_t address, void *out,
                          size_t size)
{
    memset(out, 0, size);
    for (const struct memory_copy *run = memory_snapshot_next_run(snapshot, address, NULL);
         run && run < snapshot->runs.items + snapshot->runs.count; run++) {
        const uint64_t start = MAX(address, run->address);
        if (start - address >= size)
            break;
        memcpy((char *)out + (start - address), run->bytes + (start - run->address),
               MIN(size - (start - address), run->size - (start - run->address)));
    }
}

static bool read_copied(void *context, uint64_t address, void *out, size_t size)
{
    const struct memory_copy *run = memory_snapshot_next_run(context, address, NULL);
    if (!run || address < run->address || size > run->size - (address - run->address))
        return false;
    memcpy(out, run->bytes + (address - run->address), size);
    return true;
}

struct memory memory_snapshot_memory(const struct memory_snapshot *snapshot)
{
    return (struct memory){read_copied, (void *)snapshot};
}
