/* Delivers the rings' records in time order. */

#include <limits.h>

#include "libcore/base/clock.h"
#include "libcore/linux/perf/perf_state.h"

/* A thread that was attached twice has each record twice. Only a repeated sample would do harm. */
static bool is_repeated(struct perf *perf, size_t ring, const struct perf_record *record)
{
    const uint64_t thread = (uint64_t)record->tid << 32;
    const size_t tags = perf->tracepoints.count ? MAX_PERF_TAGS : 1;
    for (size_t i = 0; record->kind == PERF_EXITED && i < perf->rings.cpus.count * tags; i++)
        map_remove(&perf->event_ids, thread | i);
    if (record->kind == PERF_DROPPED) {
        perf->reported_lost += record->dropped;
        map_free(&perf->event_ids);
    }
    if (record->kind != PERF_SAMPLED || !perf->attributes.inherit ||
        perf->uprobe_tags >> record->tag & 1)
        return false;
    uint64_t *first = &map_put(&perf->event_ids, thread | (ring * tags + record->tag))->number;
    /* Ids grow, and a copying counter is opened later than the one that it replaces. */
    *first = perf->copier && !record->tag ? MAX(*first, record->event_id)
                                          : *first ?: record->event_id;
    return *first != record->event_id;
}

/* The CPU whose next record is the oldest, or NULL when all are drained. */
static struct cpu_ring *oldest(struct perf *perf, int64_t *time_ns)
{
    struct cpu_ring *found = NULL;
    *time_ns = NEVER_NS;
    vec_each (cpu, &perf->rings.cpus) {
        const struct perf_ring *ring = cpu_ring_readable(cpu);
        const struct perf_event_header *header = perf_ring_peek(ring);
        if (!header)
            continue;
        const int64_t time = (int64_t)perf_ring_word(ring, perf_record_time_offset(header));
        if (!found || time < *time_ns) {
            found = cpu;
            *time_ns = time;
        }
    }
    return found;
}

/* Returns whether the record is one to deliver. */
static bool join_copies(struct cpu_ring *cpu, struct perf_record *record)
{
    if (record->kind == PERF_COPIED) {
        copy_collector_add(&cpu->heap_copies, record->piece);
        cpu->copied_tid = record->tid;
        return false;
    }
    if (record->kind == PERF_SAMPLED && record->tid == cpu->copied_tid)
        record->heap_copies = copy_collector_list(&cpu->heap_copies);
    copy_collector_clear(&cpu->heap_copies);
    return true;
}

bool perf_look_ahead(struct perf *perf, const struct perf_record *sample,
                     enum perf_record_kind kind)
{
    return perf_rings_look_ahead(&perf->rings, sample, kind);
}

int64_t perf_refresh(struct perf *perf)
{
    int64_t time_ns;
    perf_rings_refresh(&perf->rings);
    oldest(perf, &time_ns);
    return time_ns;
}

int64_t perf_drain_until(struct perf *perf, int64_t until_ns,
                         void (*take)(void *context, const struct perf_record *record),
                         void *context)
{
    char path[PATH_MAX];
    int64_t time_ns;
    for (struct cpu_ring *cpu; (cpu = oldest(perf, &time_ns)) && time_ns <= until_ns;) {
        struct perf_ring *ring = cpu_ring_readable(cpu);
        struct perf_record record = {.time_ns = time_ns, .cpu = (unsigned)cpu->cpu};
        const bool is_of_use = perf_record_decode(perf_ring_record(ring, perf->spare),
                                                  &perf->attributes, &record, path);
        const union map_value *tag = map_find(&perf->tags, record.event_id);
        record.tag = tag ? (unsigned)tag->number : 0;
        if (is_of_use && !is_repeated(perf, (size_t)(cpu - perf->rings.cpus.items), &record) &&
            join_copies(cpu, &record))
            take(context, &record);
        perf_ring_pop(ring);
    }
    if (time_ns == NEVER_NS)
        perf_rings_rewind(&perf->rings);
    return time_ns;
}

void perf_drain(struct perf *perf, void (*take)(void *context, const struct perf_record *record),
                void *context)
{
    perf_refresh(perf);
    perf_drain_until(perf, NEVER_NS, take, context);
}
