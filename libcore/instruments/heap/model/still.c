#include "libcore/instruments/heap/model/still.h"

#include <sys/mman.h>

void still_free(struct still *still)
{
    region_map_free(&still->map);
    vec_free(&still->runs);
    vec_free(&still->threads);
    if (still->storage)
        munmap(still->storage, still->storage_size);
    *still = (struct still){0};
}

const struct memory_copy *still_next_run(const struct still *still, uint64_t address,
                                         const struct memory_copy *hint)
{
    const struct memory_copy *runs = still->runs.items;
    if (hint && address - hint->address < hint->size)
        return hint;
    const size_t index = vec_partition(&still->runs, i, runs[i].address + runs[i].size <= address);
    return index < still->runs.count ? &runs[index] : NULL;
}

void still_read(const struct still *still, uint64_t address, void *out, size_t size)
{
    memset(out, 0, size);
    for (const struct memory_copy *run = still_next_run(still, address, NULL);
         run && run < still->runs.items + still->runs.count; run++) {
        const uint64_t start = MAX(address, run->address);
        if (start - address >= size)
            break;
        memcpy((char *)out + (start - address), run->bytes + (start - run->address),
               MIN(size - (start - address), run->size - (start - run->address)));
    }
}

static bool read_copied(void *context, uint64_t address, void *out, size_t size)
{
    const struct memory_copy *run = still_next_run(context, address, NULL);
    if (!run || address < run->address || size > run->size - (address - run->address))
        return false;
    memcpy(out, run->bytes + (address - run->address), size);
    return true;
}

struct memory still_memory(const struct still *still)
{
    return (struct memory){read_copied, (void *)still};
}
