#include "libcore/instruments/sched/model/lane.h"

enum { STATE_INTERVALS_PER_SUM = 32 };

void lane_free(struct lane *lane)
{
    vec_free(&lane->state_intervals);
    vec_free(&lane->sums);
    for (size_t i = 0; i < SLICE_KINDS; i++)
        vec_free(&lane->activities[i]);
}

void lane_index(struct lane *lane, const struct trace_index *trace)
{
    struct lane_sums sums = {0};
    for (size_t i = 0; i < lane->state_intervals.count; i++) {
        const struct slice *state = lane_item(trace, &lane->state_intervals, i);
        sums.start_ns = state->start_ns;
        if (i % STATE_INTERVALS_PER_SUM == 0)
            vec_push(&lane->sums, sums);
        sums.state_ns[state->kind] += slice_length_ns(state);
    }
}

size_t lane_count_before(const struct trace_index *trace, const index_list *list, int64_t time_ns)
{
    return vec_partition(list, i, lane_item(trace, list, i)->start_ns < time_ns);
}

const struct slice *lane_state_interval_at(const struct trace_index *trace, const struct lane *lane,
                                           int64_t time_ns)
{
    const size_t count = lane_count_before(trace, &lane->state_intervals, time_ns + 1);
    const struct slice *last = count ? lane_item(trace, &lane->state_intervals, count - 1) : NULL;
    return last && last->end_ns > time_ns ? last : NULL;
}

struct lane_sums lane_sum_until(const struct trace_index *trace, const struct lane *lane,
                                int64_t time_ns)
{
    const size_t count = vec_partition(&lane->sums, i, lane->sums.items[i].start_ns < time_ns);
    if (!count)
        return (struct lane_sums){0};
    struct lane_sums sums = lane->sums.items[count - 1];
    for (size_t i = (count - 1) * STATE_INTERVALS_PER_SUM; i < lane->state_intervals.count; i++) {
        const struct slice *state = lane_item(trace, &lane->state_intervals, i);
        if (state->start_ns >= time_ns)
            break;
        sums.state_ns[state->kind] += MIN(state->end_ns, time_ns) - state->start_ns;
    }
    return sums;
}

const struct slice *lane_neighbour(const struct trace_index *trace, const struct lane *lane,
                                   size_t index, int step)
{
    const struct slice *best = NULL;
    for (size_t kind = 0; kind <= SLICE_KINDS; kind++) {
        const index_list *list =
            kind < SLICE_KINDS ? &lane->activities[kind] : &lane->state_intervals;
        const size_t position = vec_partition(list, i, list->items[i] < index) - (step < 0);
        const struct slice *next = position < list->count ? lane_item(trace, list, position) : NULL;
        if (next && (!best || (next < best) == (step > 0)))
            best = next;
    }
    return best;
}
