#pragma once

/* What a session asks of the source of probe hits. The BPF program includes this too. */

#include <stdbool.h>

struct probe_options {
    const struct probe_set *set;
    bool pairs;       /* an entry is needed for each return */
    bool counts_only; /* no hit is needed by itself */
    bool aggregates;  /* most can be summed up by the sites' plans */
    bool aggregates_names, aggregates_bins;
    bool is_timed, with_stacks, with_waits;
    bool attaches_everywhere; /* user code is probed in every process, not only in the targets */
};
