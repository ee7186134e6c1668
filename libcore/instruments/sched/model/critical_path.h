#pragma once

/*
 * Finds what a thread really waited for. It walks backwards from the end of the span. Time in
 * which the thread was blocked is charged to the thread that woke it, whose own blocked time goes
 * to its waker in turn. Time before a thread began goes to its parent. The chain ends at a thread
 * that ran or was runnable, at a disk, or at a wake-up that no traced thread made. Each moment of
 * the span is charged exactly once.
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
