#pragma once

/*
 * Keeps track of descendants while nothing is sampled. One that loses its parent meanwhile cannot
 * be found in /proc afterwards, but it has inherited a perf event that reports forks and no more.
 */

#include "libcore/base/map.h"
#include "libcore/record/process.h"

/* Zero is one that watches nothing. */
struct fork_watch {
    struct perf *perf;
    struct map born; /* by pid: the start time in ticks */
    bool is_partial; /* some forks may have gone unseen */
};

/* Watches a process and its future descendants. */
void fork_watch_add(struct fork_watch *watch, const struct process_label *process);
/* Brings `born` up to date. Call it a few times a second. */
void fork_watch_drain(struct fork_watch *watch);
/* Whether it has watched, and has seen every fork. */
bool fork_watch_is_whole(const struct fork_watch *watch);
void fork_watch_close(struct fork_watch *watch);
