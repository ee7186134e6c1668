#pragma once

/* What has become dearer or cheaper from one profile to another, function by function. */

#include "libcore/profile/call_tree.h"

/* In the profiles' unit; or where shares are compared, in percent. */
struct difference {
    double before, after;
    double error; /* of their difference: chance alone stays within it 19 times in 20 */
};

struct function_change {
    const struct function *function;
    struct difference self, total;
    const struct comparison *comparison;
};

/* It borrows the functions, and has to stay in place. */
struct comparison {
    const struct sampling_setup *setup; /* NULL where shares are compared */
    struct difference all;
    VEC(struct function_change) changes; /* the largest rise first, and the largest fall last */
};

void comparison_free(struct comparison *comparison);

/* Compares two trees by function, built with `goes_by_name`. Fails if their events differ. */
bool comparison_build(struct comparison *comparison, const struct call_tree *before,
                      const struct call_tree *after, bool by_shares, struct error *error);

/* A change, in percent of all that was before. */
double comparison_percent(const struct comparison *comparison, double change);
/*
 * The first rise of more than that many percent, even with its error taken off: of a function by
 * itself, or else of all. NULL if there is none.
 */
const struct difference *comparison_regression(const struct comparison *comparison, double percent);
