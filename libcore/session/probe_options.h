#pragma once

/* What a session asks of the source of probe hits, beside the probes themselves. */

#include <stdbool.h>

struct probe_set;

struct probe_options {
    const struct probe_set *set;
    bool pairs;       /* an entry is needed for each return */
    bool counts_only; /* no hit is needed by itself */
    bool aggregates, aggregates_names,
        aggregates_bins; /* most can be summed up by the sites' plans */
    bool is_timed, with_stacks, with_waits;
    bool
        attaches_everywhere; /* user code is probed in every process, and not only in the targets */
};
