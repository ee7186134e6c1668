#pragma once

/*
 * The cost of a function, line or other row of a profile: its own, and its total with its callees.
 */

#include "libcore/profile/profile.h"
#include "libcore/record/timed_sample.h"

struct sampled {
    uint64_t weight, samples;
};

/* The whole that a cost's percentages refer to, and the unit of its weights. */
struct scale {
    const struct sampling_setup *setup;
    struct sampled all;
};

struct cost {
    struct sampled self, total;
    const struct scale *scale;
    const struct profile_entry *counted; /* the last entry added, so that recursion counts once */
};

static inline void sampled_add(struct sampled *amount, const struct profile_entry *entry)
{
    amount->weight += entry->weight;
    amount->samples += entry->count;
}

/* False if the entry had counted towards the total already. */
static inline bool cost_add(struct cost *cost, const struct profile_entry *entry, bool is_self)
{
    const bool is_new = cost->counted != entry;
    if (is_self)
        sampled_add(&cost->self, entry);
    if (is_new)
        sampled_add(&cost->total, entry);
    cost->counted = entry;
    return is_new;
}

static inline double cost_percent(const struct cost *cost, struct sampled amount)
{
    return 100.0 * (double)amount.weight / (double)MAX(cost->scale->all.weight, 1);
}
