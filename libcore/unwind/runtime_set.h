#pragma once

/*
 * The language runtimes of one process. They are found among its files of code as those are mapped,
 * and opened when a stack is first captured. A process without one costs a test of a flag.
 */

#include "libcore/process/process_set.h"
#include "libcore/unwind/runtime.h"

/* The kind of runtime that a file holds, or NULL. */
const struct runtime_kind *runtime_kind_of(struct image *image, const char *path);
/* These go by the name alone, so that most files need not be opened. */
bool runtime_may_be_in(const char *path);
const struct runtime_kind *runtime_kind_of_library(const char *path);

/*
 * Those of a process that are open, or NULL if there is none. It also begins a new round of reading
 * their memory, through the thread `tid`. The list is valid until the process set changes.
 */
const runtime_list *runtime_set_begin(struct runtime_host *host, struct followed_process *process,
                                      pid_t tid, struct memory_copies event_copies);
/* A thread's id in its process's own PID namespace, which is what runtimes store. */
pid_t runtime_set_inner_tid(struct runtime_set *set, pid_t tid);
void runtime_set_free(struct runtime_set *set);
