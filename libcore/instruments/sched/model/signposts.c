/* Pairs the beginnings and ends of signposts. */

#include "libcore/instruments/sched/model/builder.h"

/* An open interval is found by its code and 0: thread and first value, 1: process and first value,
 * or 2: thread alone. Each key has a stack of intervals, since they nest. */
enum { INTERVAL_KEYS = 3 };

static uint64_t interval_key(const struct builder *builder, uint32_t thread, const uint64_t *values,
                             unsigned kind)
{
    const uint64_t owner = kind == 1 ? trace_index_thread(builder->trace, thread)->space : thread;
    return hash_mix(hash_mix(hash_mix(kind, owner), (uint32_t)values[1]), kind < 2 ? values[2] : 0);
}

static void open_interval(struct builder *builder, uint32_t number, const uint64_t *values)
{
    const uint32_t thread = builder_slice(builder, number)->thread;
    for (unsigned kind = 0; kind < INTERVAL_KEYS; kind++) {
        uint64_t *top =
            &map_put(&builder->intervals, interval_key(builder, thread, values, kind))->number;
        if (*top)
            map_put(&builder->outer_intervals, (uint64_t)number * INTERVAL_KEYS + kind)->number =
                *top;
        *top = number;
    }
}

/* The innermost that is still open. Those that have ended are dropped on the way. */
static struct slice *find_interval(struct builder *builder, uint64_t key, unsigned kind)
{
    for (union map_value *top; (top = map_find(&builder->intervals, key));) {
        const uint64_t link = top->number * INTERVAL_KEYS + kind;
        const union map_value *outer = map_find(&builder->outer_intervals, link);
        struct slice *interval = builder_slice(builder, (uint32_t)top->number);
        if (interval->lacks_end)
            return interval;
        if (outer)
            top->number = outer->number;
        else
            map_remove(&builder->intervals, key);
        map_remove(&builder->outer_intervals, link);
    }
    return NULL;
}

/* The first value identifies an interval: an end that has one never matches a different one. */
static struct slice *find_beginning(struct builder *builder, uint32_t thread,
                                    const uint64_t *values)
{
    const uint64_t anonymous[] = {values[0], values[1], 0};
    const unsigned wider = values[2] ? 1 : 2;
    return find_interval(builder, interval_key(builder, thread, values, 0), 0)
        ?: find_interval(builder, interval_key(builder, thread, values, wider), wider)
        ?: find_interval(builder, interval_key(builder, thread, anonymous, 0), 0);
}

static bool end_interval(struct builder *builder, uint32_t thread, const uint64_t *values)
{
    struct slice *interval = find_beginning(builder, thread, values);
    if (!interval)
        return false;
    interval->end_ns = builder->now_ns;
    interval->lacks_end = false;
    interval->other = thread;
    interval->label = builder->position;
    for (unsigned kind = 0; kind < INTERVAL_KEYS; kind++)
        find_interval(builder, interval_key(builder, thread, values, kind), kind);
    return true;
}

/* An end without a beginning stands alone. */
void signposts_take(struct builder *builder, const struct trace_record *record)
{
    const uint32_t thread = builder_running_thread(builder, record);
    const uint64_t kind = record->values[0];
    if (!thread || kind >= SIGNPOST_KINDS ||
        (kind == SIGNPOST_END && end_interval(builder, thread, record->values)))
        return;
    const uint32_t number = activities_open(builder, record, thread,
                                            (struct slice){.kind = SLICE_SIGNPOST,
                                                           .value = (uint32_t)record->values[1],
                                                           .detail = (uint8_t)kind,
                                                           .lacks_start = kind == SIGNPOST_END,
                                                           .lacks_end = kind == SIGNPOST_BEGIN});
    if (kind == SIGNPOST_BEGIN) {
        open_interval(builder, number, record->values);
        vec_push(&builder->begun_intervals,
                 (struct begun_interval){
                     .number = number, .space = trace_index_thread(builder->trace, thread)->space});
    }
}

void signposts_leave(struct builder *builder, uint32_t thread)
{
    map_put(&builder->departures, trace_index_thread(builder->trace, thread)->space)->number =
        (uint64_t)builder->now_ns;
}

/* An interval that was never ended lasts until its process exits or execs. */
void signposts_cut(struct builder *builder)
{
    vec_each (thread, &builder->live_threads)
        if (builder->threads.items[*thread].state)
            signposts_leave(builder, *thread);
    vec_each (begun, &builder->begun_intervals) {
        struct slice *interval = builder_slice(builder, begun->number);
        const union map_value *left = map_find(&builder->departures, begun->space);
        if (interval->lacks_end && left)
            interval->end_ns = MAX((int64_t)left->number, interval->start_ns);
    }
    vec_free(&builder->begun_intervals);
    map_free(&builder->departures);
    map_free(&builder->intervals);
    map_free(&builder->outer_intervals);
}
