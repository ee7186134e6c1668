#pragma once

/*
 * Adds to a wait analysis what language runtimes know: the names and frames of their threads, the
 * owners of their locks, which of their waits are idle, and the tasks that wait for a lock.
 */

#include "libcore/instruments/waits/runtime_reader.h"
#include "libcore/instruments/waits/wait_analysis.h"

/* Set the first four members and zero the rest. */
struct runtime_search {
    struct wait_analysis *analysis;
    struct runtime_reader *reader;
    int64_t total_ns, process_ns; /* the CPU time for the first look, and for one process in it */
    struct time_limit limit;
    int pauses;                            /* in this look, for threads that were awake */
    VEC(struct runtime_process) processes; /* that have been asked */
};

void runtime_search_free(struct runtime_search *search);

/* The first look, at the waiters from `first` on. It goes before their other evidence. */
void runtime_waits_read(struct runtime_search *search, size_t first);
/* Whether it found a wait for a lock, which only a second look can judge. */
bool runtime_waits_need_second_look(const struct runtime_search *search);
/* Says anew which of the waits for a runtime's lock or thread are steady. */
void runtime_waits_look_again(struct runtime_search *search);
/* The second look at tasks, which adds them to the graph. All else about it has to be known. */
void runtime_waits_add_tasks(struct runtime_search *search);
/* For a solved graph: reads the frames of stuck threads that the first look had no cause to. */
void runtime_waits_add_frames(struct runtime_search *search);
