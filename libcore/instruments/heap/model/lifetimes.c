#include "libcore/instruments/heap/model/lifetimes.h"

struct finder {
    uint64_t address, margin;
    lifetime_list lifetimes;
    struct map latest; /* by address: the index of its lifetime */
};

/* 0 inside the block, and 1 for the bytes that touch it. */
static uint64_t distance(uint64_t address, uint64_t start, uint64_t size)
{
    if (address < start)
        return start - address;
    return address - start < MAX(size, 1U) ? 0 : address - start - size + 1;
}

static struct lifetime *add_lifetime(struct finder *finder, uint64_t address, uint64_t size,
                                     uint32_t stack)
{
    const struct alloc_log_event unknown = {address, size & ALLOC_LOG_MAX_SIZE, .stack = stack};
    map_put(&finder->latest, address)->number = finder->lifetimes.count;
    return vec_push(&finder->lifetimes, (struct lifetime){.allocation = unknown,
                                                          .release.stack = NO_STACK,
                                                          .number = finder->lifetimes.count});
}

static struct lifetime *find_latest(struct finder *finder, uint64_t address)
{
    const union map_value *index = map_find(&finder->latest, address);
    return index && finder->lifetimes.items ? &finder->lifetimes.items[index->number] : NULL;
}

static struct lifetime *find_open(struct finder *finder, uint64_t address)
{
    struct lifetime *lifetime = find_latest(finder, address);
    return lifetime && !lifetime->release.tid ? lifetime : NULL;
}

static void take_event(void *context, const struct alloc_log_event *event)
{
    struct finder *finder = context;
    const uint64_t address = event->address;
    if (distance(finder->address, address, event->size) > finder->margin)
        return;
    if (alloc_log_call_allocates(event->call))
        add_lifetime(finder, address, event->size, NO_STACK)->allocation = *event;
    else if (event->call != ALLOC_LOG_KEPT)
        (find_open(finder, address) ?: add_lifetime(finder, address, event->size, NO_STACK))
            ->release = *event;
    else if (find_latest(finder, address))
        find_latest(finder, address)->release = (struct alloc_log_event){.stack = NO_STACK};
}

static void take_block(void *context, const struct alloc_log_block *block, uint32_t stack)
{
    struct finder *finder = context;
    if (distance(finder->address, block->address, block->size) <= finder->margin)
        (find_open(finder, block->address)
             ?: add_lifetime(finder, block->address, block->size, stack))
            ->is_live = true;
}

static int64_t end_of(const struct lifetime *lifetime)
{
    return lifetime->release.tid ? lifetime->release.time_ns : INT64_MAX;
}

/* The clock is coarse. Where it does not tell them apart, they stay in their shard's order. */
static int compare_lifetimes(const void *left, const void *right)
{
    const struct lifetime *a = left, *b = right;
    const int by_time =
        COMPARE(end_of(a), end_of(b)) ?: COMPARE(a->allocation.time_ns, b->allocation.time_ns);
    return by_time ?: COMPARE(a->number, b->number);
}

lifetime_list lifetimes_find(struct parsed_log *log, uint64_t address, uint64_t margin)
{
    struct finder finder = {.address = address, .margin = margin};
    parsed_log_each_event(log, take_event, &finder);
    parsed_log_each_block(log, take_block, &finder);
    vec_sort(&finder.lifetimes, compare_lifetimes);
    map_free(&finder.latest);
    return finder.lifetimes;
}

const struct lifetime *lifetimes_nearest(const lifetime_list *lifetimes, uint64_t address)
{
    const struct lifetime *nearest = NULL;
    uint64_t least = UINT64_MAX;
    vec_each (lifetime, lifetimes) {
        const uint64_t away =
            distance(address, lifetime->allocation.address, lifetime->allocation.size);
        nearest = away <= least ? lifetime : nearest;
        least = MIN(away, least);
    }
    return nearest;
}
