#pragma once

/*
 * The one way from a thread's registers and memory to its stack, for any number of processes.
 *
 * It holds the set of those processes, and the modules that they share. The owner tells the set of
 * forks, execs and mappings. Where its source cannot report them all, the unwinder notices from a
 * stack that the mappings are out of date, reads them again, and unwinds once more.
 */

#include "libcore/linux/perf/record.h"
#include "libcore/process/process_set.h"
#include "libcore/unwind/module_cache.h"
#include "libcore/unwind/runtime_set.h"

/* Which mappings of code the owner hears of. */
enum mapping_reports {
    REPORTS_ALL,  /* or else it hears that some were lost */
    REPORTS_MOST, /* a cut stack has the maps read again, at most once a second */
    REPORTS_NONE, /* any cut stack does, and each file in a stack is checked to be there still */
};

struct unplanned_process {
    pid_t pid, tid;
    int64_t mapped_ns; /* when we heard of its runtime */
};

/* It must not move once it has been initialised. */
struct unwinder {
    enum mapping_reports reports;
    struct module_cache modules;
    struct process_set processes;
    struct runtime_host runtimes;
    VEC(struct unplanned_process) unplanned; /* for unwinder_offer_plans() */
    struct captured_stack stack;
};

/* On one that is zero. The sink gets modules, runtimes' locations, JIT maps and notices. */
void unwinder_init(struct unwinder *unwinder, struct event_sink sink, enum mapping_reports reports,
                   struct time_budget rereading);
void unwinder_free(struct unwinder *unwinder);

/*
 * The kernel's frames and then the user's, valid until the next call. `process` is NULL if its code
 * is unknown.
 */
const struct captured_stack *unwinder_capture(struct unwinder *unwinder,
                                              struct followed_process *process,
                                              const struct thread_snapshot *thread);
/* The same for one of perf's samples. */
const struct captured_stack *unwinder_capture_sample(struct unwinder *unwinder,
                                                     struct followed_process *process,
                                                     const struct perf_record *sample,
                                                     enum moment moment);

struct plan_sink {
    void (*take)(void *context, pid_t pid, const struct copy_plan *plan);
    void *context;
};

/*
 * For a tracer that can run copy plans. It opens the runtimes that have been mapped since the last
 * time, without waiting for a stack, and passes on their plans. It costs nothing if there is none.
 * True if a runtime has only just been mapped and is still starting: call it again soon.
 */
bool unwinder_offer_plans(struct unwinder *unwinder, struct plan_sink sink);

/* What the thread that has just been captured waits for, as far as a language runtime knows. */
struct runtime_wait unwinder_explain_wait(struct unwinder *unwinder,
                                          struct followed_process *process,
                                          const struct thread_snapshot *thread,
                                          const struct task_position *position);
/* Whether a thread is sure not to have had the GIL since its stack with those `gil_switches`. */
bool unwinder_still_awaits_gil(struct unwinder *unwinder, struct followed_process *process,
                               pid_t tid, uint64_t gil_switches);

/* Zero is the start. */
struct task_cursor {
    size_t runtime;
    uint64_t position;
};

/*
 * Visits the goroutines and suspended tasks of a process, from the cursor on. Returns true after
 * the last. `tid` is any live thread. The visitor must not use the unwinder.
 */
bool unwinder_list_tasks(struct unwinder *unwinder, struct followed_process *process, pid_t tid,
                         struct task_cursor *cursor, struct task_visitor visitor);
