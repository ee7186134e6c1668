#pragma once

/* What a thread or a CPU did at a time, or between two, in logarithmic time. */

#include "libcore/instruments/sched/model/chronicle.h"

/* The time in each state before a stretch. */
struct lane_sums {
    int64_t start_ns;
    int64_t state_ns[THREAD_STATES];
};

void lane_free(struct lane *lane);
/* Once its stretches are complete. */
void lane_index(struct lane *lane, const struct chronicle *chronicle);

/* How many of the list's incidents start before a time. */
size_t lane_count_before(const struct chronicle *chronicle, const index_list *list,
                         int64_t time_ns);
/* The stretch that holds a time, or NULL. */
const struct incident *lane_stretch_at(const struct chronicle *chronicle, const struct lane *lane,
                                       int64_t time_ns);
/* The time in each state up to a time. */
struct lane_sums lane_sum_until(const struct chronicle *chronicle, const struct lane *lane,
                                int64_t time_ns);

static inline const index_list *lane_marks(const struct lane *lane, enum incident_kind kind)
{
    return &lane->marks[kind - FIRST_MARK];
}

static inline const struct incident *lane_item(const struct chronicle *chronicle,
                                               const index_list *list, size_t position)
{
    return &chronicle->incidents.items[list->items[position]];
}

/* Its first stretch or mark from an index on, or if `step` is -1 its last before that; or NULL. */
const struct incident *lane_neighbour(const struct chronicle *chronicle, const struct lane *lane,
                                      size_t index, int step);
