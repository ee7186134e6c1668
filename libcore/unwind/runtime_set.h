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

/* Those of a process that are open, or NULL. The list is valid until the process set changes. */
const runtime_list *runtime_set_find(struct runtime_host *host, struct followed_process *process);
/*
 * The same, after trying to open the others. It also begins a new round of reading their memory,
 * through the thread `tid`.
 */
const runtime_list *runtime_set_begin(struct runtime_host *host, struct followed_process *process,
                                      pid_t tid, struct memory_copies event_copies);
/* Whether the process has a runtime that keeps its frames in the heap, open or not. */
bool runtime_set_has_heap_frames(const struct followed_process *process);
/* Whether one of those is not open yet, but may come to be. */
bool runtime_set_is_starting(const struct followed_process *process);
/* Whether it has no copy plan yet, but may get one. A runtime that adds no steps is asked again. */
bool runtime_set_awaits_plan(const struct followed_process *process);
/* That of one of its open runtimes, or NULL. Valid until the process set changes. */
const struct copy_plan *runtime_set_copy_plan(const struct followed_process *process);
/* Marks where the frames of those that are not open would be; with `is_all`, of the open too. */
void runtime_set_mark_unread(const struct followed_process *process, bool is_all,
                             struct captured_stack *stack);
/* Whether, libc and the kernel aside, the innermost frame is of a runtime with `retries_waits`. */
bool runtime_set_retries_wait(const struct followed_process *process, const struct frame *frames,
                              size_t depth);
bool runtime_set_preempts_by_signal(const struct followed_process *process);

/* What a runtime's copy plan, and the copies that it gives, have for an `owner`. */
static inline uint64_t runtime_copy_owner(const struct runtime *runtime)
{
    return runtime->module->number + UINT64_C(1);
}

/* A thread's id in its process's own PID namespace, which is what runtimes store. */
pid_t runtime_set_inner_tid(struct runtime_set *set, pid_t tid);
void runtime_set_free(struct runtime_set *set);
