#pragma once

/* Finds what a thread or a CPU did at a time, or between two times, by binary search. */

#include "libcore/instruments/sched/model/trace_index.h"

/* The time in each state before a state interval. */
struct lane_sums {
    int64_t start_ns;
    int64_t state_ns[THREAD_STATES];
};

void lane_free(struct lane *lane);
/* Computes the running sums, once its state intervals are complete. */
void lane_index(struct lane *lane, const struct trace_index *trace);

/* How many of the list's slices start before a time. */
size_t lane_count_before(const struct trace_index *trace, const index_list *list, int64_t time_ns);
/* The state interval that holds a time, or NULL. */
const struct slice *lane_state_interval_at(const struct trace_index *trace, const struct lane *lane,
                                           int64_t time_ns);
/* The time in each state up to a time. */
struct lane_sums lane_sum_until(const struct trace_index *trace, const struct lane *lane,
                                int64_t time_ns);

static inline const struct slice *lane_item(const struct trace_index *trace, const index_list *list,
                                            size_t position)
{
    return &trace->slices.items[list->items[position]];
}

/* Its first slice from an index on, or if `step` is -1 its last before that; or NULL. */
const struct slice *lane_neighbour(const struct trace_index *trace, const struct lane *lane,
                                   size_t index, int step);
