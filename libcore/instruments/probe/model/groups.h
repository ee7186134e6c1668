#pragma once

/* Firings counted by their keys, with the statistics of one value. */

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
    uint64_t count, valued; /* the second had a value */
    __int128 sum;
    int64_t min, max;
    struct value_bins bins;
};

/* Set the first three and zero the rest. */
struct grouping {
    struct field_list keys;
    const struct field *value; /* or NULL */
    bool has_histograms;
    const struct stack_list *stacks; /* for its readers */

    VEC(struct group *) groups;
    struct intern_pool identities;
    struct buffer scratch;
    uint64_t total, ungrouped; /* the second came when there was room for no more */
};

void grouping_free(struct grouping *grouping);
void grouping_take(struct grouping *grouping, const struct paired_hit *paired);

/* The least value in a bin, and the greatest. */
int64_t bin_least(int bin);
int64_t bin_most(int bin);
