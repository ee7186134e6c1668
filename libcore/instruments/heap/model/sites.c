#include "libcore/instruments/heap/model/sites.h"

#include "libcore/base/vec_index.h"

const char *const measure_names[MEASURES] = {"in use", "at the peak", "allocated in all"};

void allocations_init(struct allocations *allocations)
{
    *allocations = (struct allocations){.trend_stride = 1};
    named_stacks_init(&allocations->stacks);
}

void allocations_free(struct allocations *allocations)
{
    named_stacks_free(&allocations->stacks);
    vec_free(&allocations->sites);
    map_free(&allocations->index);
    vec_free(&allocations->trend);
}

static void take_site(struct allocations *allocations, const struct heap_site *latest)
{
    struct counted_site *site = vec_find_or_add(&allocations->sites, &allocations->index,
                                                latest->identity, (struct counted_site){0});
    if (latest->total.blocks < site->now.total.blocks)
        *site = (struct counted_site){0};
    site->now = *latest;
    site->now.size_class = MIN(latest->size_class, SIZE_CLASSES - 1U);
    site->now.contents = intern_text(&allocations->stacks.texts, latest->contents);
}

static void extend_trend(struct allocations *allocations)
{
    const uint64_t live_bytes = vec_sum(site, &allocations->sites, site->now.live.bytes);
    uint64_t *points = allocations->trend.items;
    if (allocations->polls == TREND_POINTS * allocations->trend_stride) {
        for (size_t i = 0; i < TREND_POINTS / 2; i++)
            points[i] = MAX(points[2 * i], points[2 * i + 1]);
        allocations->trend.count /= 2;
        allocations->trend_stride *= 2;
    }
    if (allocations->polls++ % allocations->trend_stride == 0)
        vec_push(&allocations->trend, 0);
    uint64_t *last = &allocations->trend.items[allocations->trend.count - 1];
    *last = MAX(*last, live_bytes);
}

void allocations_take(struct allocations *allocations, const struct event *event)
{
    named_stacks_take(&allocations->stacks, event);
    if (event->kind == EVENT_READY)
        allocations->started_ns = allocations->latest_ns = MAX(event->time_ns, 0);
    if (event->kind == EVENT_SITE)
        take_site(allocations, event->site);
    if (event->kind == EVENT_CAUGHT_UP) {
        allocations->latest_ns = MAX(event->time_ns, allocations->latest_ns);
        extend_trend(allocations);
    }
}

void allocations_set_mark(struct allocations *allocations, bool is_set)
{
    allocations->mark_ns = is_set ? allocations->latest_ns : 0;
    vec_each (site, &allocations->sites) {
        site->marked_live = is_set ? site->now.live : (struct alloc_log_amount){0};
        site->marked_total = is_set ? site->now.total : (struct alloc_log_amount){0};
    }
}

static struct alloc_log_amount excess(struct alloc_log_amount now, struct alloc_log_amount before)
{
    return (struct alloc_log_amount){.blocks = now.blocks - MIN(now.blocks, before.blocks),
                                     .bytes = now.bytes - MIN(now.bytes, before.bytes)};
}

struct alloc_log_amount site_amount(const struct counted_site *site, enum measure measure)
{
    if (measure == MEASURE_TOTAL)
        return excess(site->now.total, site->marked_total);
    return excess(measure == MEASURE_LIVE ? site->now.live : site->now.at_peak, site->marked_live);
}

struct alloc_log_amount allocations_sum(const struct allocations *allocations, enum measure measure)
{
    struct alloc_log_amount sum = {0};
    vec_each (site, &allocations->sites)
        amount_add(&sum, site_amount(site, measure));
    return sum;
}

struct call_tree allocations_tree(const struct allocations *allocations, enum measure measure,
                                  const struct tree_shape *shape)
{
    CLEANUP(profile_free) struct profile profile = {0};
    profile_take(&profile, &(struct event){EVENT_THREAD, .text = measure_names[measure]});
    vec_each (site, &allocations->sites) {
        const struct alloc_log_amount amount = site_amount(site, measure);
        const struct stack stack = stack_list_get(&allocations->stacks.list, site->now.stack);
        const struct event event = {EVENT_SAMPLE,
                                    .sample = {stack.frames, stack.depth, .weight = amount.bytes,
                                               .running = true, .count = amount.blocks}};
        if (amount.blocks || amount.bytes)
            profile_take(&profile, &event);
    }
    return call_tree_build(&profile, allocations->stacks.list.namer, shape);
}
