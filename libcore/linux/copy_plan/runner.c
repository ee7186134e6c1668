#include "libcore/linux/copy_plan/runner.h"

#include <string.h>

#include "libcore/linux/proc/remote_memory.h"

/* No page is smaller than a block, so one can be read whole or not at all. */
enum { BLOCK_SIZE = 4096, BLOCK_COUNT = 16 };

/* A plan makes many small reads near each other, and the thread waits for each system call. */
struct block_cache {
    pid_t tid;
    size_t oldest;
    uint64_t addresses[BLOCK_COUNT];
    char blocks[BLOCK_COUNT][BLOCK_SIZE];
};

static const char *find_block(struct block_cache *cache, uint64_t address)
{
    for (size_t i = 0; i < BLOCK_COUNT; i++)
        if (cache->addresses[i] == address)
            return cache->blocks[i];
    const size_t slot = cache->oldest++ % BLOCK_COUNT;
    const bool is_read =
        remote_read(cache->tid, address, cache->blocks[slot], BLOCK_SIZE) == BLOCK_SIZE;
    cache->addresses[slot] = is_read ? address : UINT64_MAX;
    return is_read ? cache->blocks[slot] : NULL;
}

/* Returns how many bytes from the start it could read. */
static size_t read_some(struct block_cache *cache, char *out, size_t size, uint64_t address)
{
    size_t done = 0;
    while (done < size) {
        const size_t skipped = (address + done) % BLOCK_SIZE;
        const size_t length = MIN(BLOCK_SIZE - skipped, size - done);
        const char *block = find_block(cache, address + done - skipped);
        if (!block)
            break;
        memcpy(out + done, block + skipped, length);
        done += length;
    }
    return done;
}

static bool copy_read(void *cache, void *out, size_t size, uint64_t address)
{
    return read_some(cache, out, size, address) == size;
}

static size_t copy_read_text(void *cache, char *out, size_t capacity, uint64_t address)
{
    const char *end = memchr(out, '\0', read_some(cache, out, capacity, address));
    return end ? (size_t)(end - out) + 1 : 0;
}

#define BOUNDED(number, limit) ((number) <= (limit) ? (number) : 0)

#include "libcore/linux/copy_plan/machine.h"

void copy_plan_run(const struct copy_plan *plan, struct copied_thread thread,
                   struct copy_result *result)
{
    /* Member by member, since most of each needs no clearing. */
    struct block_cache cache;
    struct copy_machine machine;
    cache.tid = thread.tid;
    cache.oldest = 0;
    memset(cache.addresses, 0xff, sizeof cache.addresses);
    machine.plan = *plan;
    copy_machine_start(&machine, (__u32)thread.inner_tid, thread.is_main);

    result->count = 0;
    for (enum copy_progress progress = COPY_GOES_ON;
         progress != COPY_IS_DONE && result->count < COPY_PIECES;) {
        size_t steps = 0;
        do
            progress = copy_machine_step(&machine, &cache);
        while (progress == COPY_GOES_ON && ++steps < COPY_PIECE_STEPS);
        memcpy(&result->pieces[result->count++], &machine.piece,
               COPY_PIECE_SIZE(machine.piece.size));
        copy_machine_next_piece(&machine);
    }
}
