#pragma once

/*
 * What a thread really waited for. While it was blocked, its time is that of the thread that woke
 * it, and so on; before its birth, that of its parent. The chain ends at a thread that ran or was
 * runnable, at a disk, or at a wake-up that no traced thread made.
 */

#include "libcore/instruments/sched/model/summary.h"

/* A step's `longest` is a state interval or a disk's request; it is NULL where nothing is known. */
struct critical_path {
    uint32_t thread;
    struct time_span span;
    tally_list steps; /* they add up to the span */
    /* A tree of who waited for whom. Its leaves are steps; any other has a `count` of 0. */
    tally_list chain;
};

/* The span is cut to the thread's life. */
void critical_path_find(struct critical_path *path, const struct trace_index *trace,
                        uint32_t thread, struct time_span span);
void critical_path_free(struct critical_path *path);
