#pragma once

/* Reads the counts and aggregates that the BPF program keeps, as hits that each stand for many. */

#include "libcore/instruments/probe/probing.h"
#include "libcore/linux/bpf/object.h"

/* Zero is one that has read nothing. */
struct aggregates {
    struct intern_pool keys;
    VEC(struct aggregate_sums) sent; /* by key, or by site */
};

void aggregates_free(struct aggregates *aggregates);
/* Passes on the increase since the last call. */
void aggregates_read(struct aggregates *aggregates, const struct skeleton *programs,
                     const struct attach_plan *attach, struct hit_sink sink);
