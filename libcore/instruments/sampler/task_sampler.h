#pragma once

/*
 * Samples the goroutines and suspended tasks of one process. There can be a million, so they are
 * listed only a few times a second, a slice at each tick. Each listing stands for the ticks since
 * the last. Tasks with the same state and stack form a group, which is sent as a thread with a
 * negative id.
 */

#include "libcore/base/time_budget.h"
#include "libcore/unwind/unwinder.h"

struct sampler;

/* Zero is one that has listed nothing. */
struct task_sampler {
    VEC(struct task_group) groups;
    struct map group_index;
    size_t stack_bytes; /* of all the groups */
    struct task_cursor cursor;
    struct time_budget listing;
    int64_t next_listing_ns, slice_end_ns;
    uint64_t unsent_ticks;
    bool has_listed; /* all of them, at least once */
};

void task_sampler_free(struct task_sampler *tasks);
void task_sampler_tick(struct sampler *sampler);
/* If `final`, it first completes a listing if none is complete. */
void task_sampler_flush(struct sampler *sampler, bool final);
