#pragma once

/* Reads the counts and aggregates that the BPF program keeps, as hits that each stand for many. */

#include "libcore/instruments/probe/probing.h"

/* Zero is one that has read nothing. */
struct tallies {
    struct intern_pool keys;
    VEC(struct tally_sums) sent; /* by key, or by site */
};

void tallies_free(struct tallies *tallies);
/* Each passes on the increase since its last call, from the map `counts` or `aggregates`. */
void tallies_read_counts(struct tallies *tallies, int map, const struct arming *arming,
                         struct hit_taker taker);
void tallies_read(struct tallies *tallies, int map, const struct arming *arming,
                  struct hit_taker taker);
