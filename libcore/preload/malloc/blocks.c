/*
 * Each mebibyte of addresses belongs to one shard. Allocators keep threads apart by address, so its
 * lock is seldom wanted twice, and holding it puts the events of an address in order.
 */

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/preload/malloc/preload.h"

enum { SHARD_BITS = 7, MEBIBYTE_BITS = 20, FIRST_BUCKETS = 4096, LEAST_HISTORY_PAGES = 2 };

static struct shard {
    _Alignas(128) pthread_mutex_t mutex;
    struct alloc_log_block **buckets, *unused;
    size_t bucket_count, block_count;
    struct alloc_log_page *block_page, *oldest_events, *newest_events;
} shards[1 << SHARD_BITS];

void blocks_each_lock(lock_action *action)
{
    for (size_t i = 0; i < COUNT_OF(shards); i++)
        action(&shards[i].mutex);
}

static struct shard *open_shard(uintptr_t address)
{
    struct shard *shard = &shards[hash_bits(address >> MEBIBYTE_BITS, SHARD_BITS)];
    lock(&shard->mutex);
    return shard;
}

/* Neighbours stay neighbours, for the cache's sake, and blocks a page apart are spread too. */
static struct alloc_log_block **bucket_of(const struct shard *shard, uintptr_t address)
{
    const uint64_t index = (address >> 5) + hash_bits(address >> 12, 32);
    return &shard->buckets[index & (shard->bucket_count - 1)];
}

COLD static void grow(struct shard *shard)
{
    struct alloc_log_block **old = shard->buckets;
    const size_t old_count = shard->bucket_count, count = MAX(2 * old_count, FIRST_BUCKETS);
    struct alloc_log_page *page = store_new_page(ALLOC_LOG_PRIVATE, count * sizeof(void *));
    if (!page)
        return;
    shard->buckets = page_records(page);
    shard->bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        for (struct alloc_log_block *block = old[i], *next; block; block = next) {
            struct alloc_log_block **bucket = bucket_of(shard, block->address);
            next = block->next;
            block->next = *bucket;
            *bucket = block;
        }
    }
    const uintptr_t page_size = (uintptr_t)getpagesize();
    const uintptr_t first = round_up((uintptr_t)old, page_size);
    const uintptr_t end = (uintptr_t)(old + old_count) & ~(page_size - 1);
    if (first < end)
        madvise(pointer_to(first), end - first, MADV_DONTNEED);
}

/* Once the history has its full size, a shard writes over its own oldest page. */
COLD static struct alloc_log_page *next_event_page(struct shard *shard)
{
    static uint64_t pages;
    struct alloc_log_page *last = shard->newest_events, *page = NULL;
    if (!last || last->serial < LEAST_HISTORY_PAGES ||
        FETCH(pages) < (settings.history_mib << 20) / ALLOC_LOG_PAGE_SIZE)
        page = store_new_page(ALLOC_LOG_EVENTS, 1);
    if (page) {
        __atomic_add_fetch(&pages, 1, __ATOMIC_RELAXED);
    } else if ((page = shard->oldest_events)) {
        shard->oldest_events = page->next;
        __atomic_add_fetch(&alloc_log.dropped_events, page->used / sizeof(struct alloc_log_event),
                           __ATOMIC_RELAXED);
    } else {
        return NULL;
    }
    if (last)
        last->next = page;
    page->next = NULL;
    page->shard = (uint64_t)(shard - shards);
    PUBLISH(page->used, 0);
    __atomic_store_n(&page->serial, last ? last->serial + 1 : 1, __ATOMIC_SEQ_CST);
    shard->oldest_events = shard->oldest_events ?: page;
    return shard->newest_events = page;
}

/*
 * The clock is coarse, and only a shard's own events are in order. But of two blocks that overlap
 * and are in different shards, one crosses into another mebibyte. So each event of such a block
 * takes a nanosecond for itself, and those that follow in that tick come after it.
 */
static int64_t event_time_ns(const struct alloc_log_block *block)
{
    static _Alignas(128) int64_t earliest_ns;
    const bool crosses = (block->address ^ (block->address + block->size)) >> MEBIBYTE_BITS;
    for (int64_t seen_ns = FETCH(earliest_ns);;) {
        const int64_t tick_ns = clock_read_ns(CLOCK_REALTIME_COARSE);
        const bool was_set_back = seen_ns - tick_ns > 10 * MILLISECOND_NS;
        const int64_t now_ns = was_set_back ? tick_ns : MAX(tick_ns, seen_ns);
        if (!crosses)
            return now_ns;
        if (__atomic_compare_exchange_n(&earliest_ns, &seen_ns, now_ns + 2, true, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE))
            return now_ns + 1;
    }
}

static void log_event(struct shard *shard, const struct alloc_log_block *block,
                      enum alloc_log_call call, uint32_t stack)
{
    struct alloc_log_page *page = shard->newest_events;
    if ((!page || sizeof *page + page->used == ALLOC_LOG_PAGE_SIZE) &&
        !(page = next_event_page(shard))) {
        __atomic_add_fetch(&alloc_log.dropped_events, 1, __ATOMIC_RELAXED);
        return;
    }
    struct alloc_log_event *events = page_records(page);
    events[page->used / sizeof *events] = (struct alloc_log_event){.address = block->address,
                                                                   .size = block->size,
                                                                   .call = call,
                                                                   .stack = stack,
                                                                   .tid = thread_id(),
                                                                   .time_ns = event_time_ns(block)};
    store_commit(page, sizeof *events);
}

static struct alloc_log_block *new_record(struct shard *shard)
{
    struct alloc_log_block *record = shard->unused;
    if (record)
        shard->unused = record->next;
    else if ((record = store_reserve(&shard->block_page, ALLOC_LOG_BLOCKS, sizeof *record)))
        store_commit(shard->block_page, sizeof *record);
    return record;
}

bool blocks_add(const struct alloc_log_block *block, enum alloc_log_call call)
{
    struct shard *shard = open_shard(block->address);
    if (shard->block_count >= shard->bucket_count)
        grow(shard);
    struct alloc_log_block *record = shard->buckets ? new_record(shard) : NULL;
    if (record) {
        struct alloc_log_block **bucket = bucket_of(shard, block->address);
        *record = *block;
        record->next = *bucket;
        *bucket = record;
        shard->block_count++;
        log_event(shard, block, call, block->site->stack);
    }
    unlock(&shard->mutex);
    return record;
}

/* The pointer to its record, or NULL. */
static struct alloc_log_block **find_link(const struct shard *shard, uintptr_t address)
{
    if (!shard->buckets)
        return NULL;
    struct alloc_log_block **link = bucket_of(shard, address);
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    return *link ? link : NULL;
}

bool blocks_find(uintptr_t address, struct alloc_log_block *block)
{
    struct shard *shard = open_shard(address);
    struct alloc_log_block **link = find_link(shard, address);
    if (link)
        *block = **link;
    unlock(&shard->mutex);
    return link;
}

static uintptr_t find_damage(uintptr_t start, size_t size)
{
    static const uint8_t whole[ALLOC_LOG_GUARD_SIZE] = {[0 ... ALLOC_LOG_GUARD_SIZE - 1] =
                                                            BYTE_GUARD};
    const uint8_t *bytes = pointer_to(start);
    if (size == sizeof whole && memcmp(bytes, whole, sizeof whole) == 0)
        return 0;
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != BYTE_GUARD)
            return start + i;
    return 0;
}

bool blocks_remove(uintptr_t address, enum alloc_log_call call, uint32_t stack,
                   struct alloc_log_block *block, uintptr_t *damage)
{
    struct shard *shard = open_shard(address);
    struct alloc_log_block **link = find_link(shard, address), *record = link ? *link : NULL;
    *damage = !record ? 0
                      : find_damage(address + record->size, record->guard_after)
                            ?: find_damage(address - alloc_log_guard_before(record),
                                           alloc_log_guard_before(record));
    if (record && !*damage) {
        *block = *record;
        *link = record->next;
        record->address = 0;
        record->next = shard->unused;
        shard->unused = record;
        shard->block_count--;
        log_event(shard, block, call, stack);
    }
    unlock(&shard->mutex);
    return record && !*damage;
}

bool blocks_was_just_freed(uintptr_t address)
{
    struct shard *shard = open_shard(address);
    struct alloc_log_page *page = shard->newest_events;
    const struct alloc_log_event *events = page ? page_records(page) : NULL;
    bool is_found = false;
    for (size_t i = 0; page && i < page->used / sizeof *events; i++)
        is_found |= events[i].address == address;
    unlock(&shard->mutex);
    return is_found;
}
