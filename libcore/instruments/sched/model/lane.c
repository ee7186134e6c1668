#include "libcore/instruments/sched/model/lane.h"

enum { STRETCHES_PER_SUM = 32 };

void lane_free(struct lane *lane)
{
    vec_free(&lane->stretches);
    vec_free(&lane->sums);
    for (size_t i = 0; i < MARK_KINDS; i++)
        vec_free(&lane->marks[i]);
}

void lane_index(struct lane *lane, const struct chronicle *chronicle)
{
    struct lane_sums sums = {0};
    for (size_t i = 0; i < lane->stretches.count; i++) {
        const struct incident *stretch = lane_item(chronicle, &lane->stretches, i);
        sums.start_ns = stretch->start_ns;
        if (i % STRETCHES_PER_SUM == 0)
            vec_push(&lane->sums, sums);
        sums.state_ns[stretch->kind] += incident_length_ns(stretch);
    }
}

size_t lane_count_before(const struct chronicle *chronicle, const index_list *list, int64_t time_ns)
{
    return vec_partition(list, i, lane_item(chronicle, list, i)->start_ns < time_ns);
}

const struct incident *lane_stretch_at(const struct chronicle *chronicle, const struct lane *lane,
                                       int64_t time_ns)
{
    const size_t count = lane_count_before(chronicle, &lane->stretches, time_ns + 1);
    const struct incident *last = count ? lane_item(chronicle, &lane->stretches, count - 1) : NULL;
    return last && last->end_ns > time_ns ? last : NULL;
}

struct lane_sums lane_sum_until(const struct chronicle *chronicle, const struct lane *lane,
                                int64_t time_ns)
{
    const size_t count = vec_partition(&lane->sums, i, lane->sums.items[i].start_ns < time_ns);
    if (!count)
        return (struct lane_sums){0};
    struct lane_sums sums = lane->sums.items[count - 1];
    for (size_t i = (count - 1) * STRETCHES_PER_SUM; i < lane->stretches.count; i++) {
        const struct incident *stretch = lane_item(chronicle, &lane->stretches, i);
        if (stretch->start_ns >= time_ns)
            break;
        sums.state_ns[stretch->kind] += MIN(stretch->end_ns, time_ns) - stretch->start_ns;
    }
    return sums;
}

const struct incident *lane_neighbour(const struct chronicle *chronicle, const struct lane *lane,
                                      size_t index, int step)
{
    const struct incident *best = NULL;
    for (size_t kind = 0; kind <= MARK_KINDS; kind++) {
        const index_list *list = kind < MARK_KINDS ? &lane->marks[kind] : &lane->stretches;
        const size_t position = vec_partition(list, i, list->items[i] < index) - (step < 0);
        const struct incident *next =
            position < list->count ? lane_item(chronicle, list, position) : NULL;
        if (next && (!best || (next < best) == (step > 0)))
            best = next;
    }
    return best;
}
