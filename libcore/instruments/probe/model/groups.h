#pragma once

/* Counts hits by the keys of --by, with the statistics and histogram of --value. */

#include "libcore/instruments/probe/model/field.h"

enum { MAX_GROUPS = 500000, MAX_KEYS = 8 };

/* Bins go by powers of two on both sides of the one for 0, which is number 0. */
struct value_bins {
    int first;
    VEC(uint64_t) counts;
};

struct group {
    const struct grouping *grouping;
    const struct field_value *keys;
    uint64_t count, valued; /* `valued` counts the hits that had a value */
    __int128 sum;
    int64_t min, max;
    struct value_bins bins;
};

/* Set `keys`, `value` and `has_histograms`; zero the rest. */
struct grouping {
    struct field_list keys;
    const struct field *value; /* or NULL */
    bool has_histograms;
    const struct stack_list *stacks; /* for its readers */

    VEC(struct group *) groups;
    struct intern_pool identities;
    struct buffer scratch;
    uint64_t total, ungrouped; /* `ungrouped` counts the hits beyond MAX_GROUPS */
};

void grouping_free(struct grouping *grouping);
void grouping_take(struct grouping *grouping, const struct paired_hit *paired);

/* The least value in a bin, and the greatest. */
int64_t bin_least(int bin);
int64_t bin_most(int bin);
