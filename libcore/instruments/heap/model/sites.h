#pragma once

/* Sums up what a process has allocated, by site, from the events of a live run or a recording. */

#include "libcore/instruments/heap/model/heap.h"
#include "libcore/profile/call_tree.h"
#include "libcore/profile/named_stacks.h"

enum measure { MEASURE_LIVE, MEASURE_PEAK, MEASURE_TOTAL, MEASURES };

/* "in use", "at the peak", "allocated in all" */
extern const char *const measure_names[MEASURES];

enum { TREND_POINTS = 512 };

struct counted_site {
    struct heap_site now;
    struct alloc_log_amount marked_live, marked_total;
};

/* It must not move once it has been initialised. */
struct allocations {
    struct named_stacks stacks;
    VEC(struct counted_site) sites;
    struct map index;
    int64_t started_ns, latest_ns, mark_ns; /* the last is 0 without a mark */
    /* Each point is the most that was live during `trend_stride` polls. */
    VEC(uint64_t) trend;
    uint64_t trend_stride, polls;
};

void allocations_init(struct allocations *allocations);
void allocations_free(struct allocations *allocations);
void allocations_take(struct allocations *allocations, const struct event *event);

/* From now on the live amounts are what each site has grown by, and the totals start afresh. */
void allocations_set_mark(struct allocations *allocations, bool is_set);
struct alloc_log_amount site_amount(const struct counted_site *site, enum measure measure);
struct alloc_log_amount allocations_sum(const struct allocations *allocations,
                                        enum measure measure);

/* Its root is named after the measure. Its weights are bytes, and its samples blocks. */
struct call_tree allocations_tree(const struct allocations *allocations, enum measure measure,
                                  const struct tree_shape *shape);
