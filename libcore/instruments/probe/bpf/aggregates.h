#pragma once

/* Reads the counts and aggregates that the BPF program keeps, as hits that each stand for many. */

#include "libcore/instruments/probe/probing.h"

/* Zero is one that has read nothing. */
struct aggregates {
    struct intern_pool keys;
    VEC(struct aggregate_sums) sent; /* by key, or by site */
};

void aggregates_free(struct aggregates *aggregates);
/* Each passes on the increase since its last call, from the map `counts` or `aggregates`. */
void aggregates_read_counts(struct aggregates *aggregates, int map,
                            const struct attach_plan *attach, struct hit_sink sink);
void aggregates_read(struct aggregates *aggregates, int map, const struct attach_plan *attach,
                     struct hit_sink sink);
