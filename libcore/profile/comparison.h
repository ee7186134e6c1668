#pragma once

/* Compares two profiles function by function, with the sampling error, for prof diff. */

#include "libcore/profile/call_tree.h"

/* In the profiles' unit, or in percent if shares are compared. */
struct difference {
    double before, after;
    double error; /* the 95% confidence interval of after - before */
};

struct function_change {
    const struct function *function;
    struct difference self, total;
    const struct comparison *comparison;
};

/* It borrows the functions. It must not move, since its changes point to it. */
struct comparison {
    const struct sampling_setup *setup; /* NULL where shares are compared */
    struct difference all;
    VEC(struct function_change) changes; /* the largest rise first, and the largest fall last */
};

void comparison_free(struct comparison *comparison);

/* Compares two trees by function, built with `goes_by_name`. Fails if their events differ. */
bool comparison_build(struct comparison *comparison, const struct call_tree *before,
                      const struct call_tree *after, bool by_shares, struct error *error);

/* Converts a change to percent of the whole earlier profile. */
double comparison_percent(const struct comparison *comparison, double change);
/*
 * The first function whose own cost rose by more than `percent` plus its error. Failing that, the
 * whole profile if that did. Otherwise NULL.
 */
const struct difference *comparison_regression(const struct comparison *comparison, double percent);
