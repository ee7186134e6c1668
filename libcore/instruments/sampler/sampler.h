#pragma once

/*
 * Wall-clock stacks of every thread of one process. A blocked thread's stack is read from its
 * memory once, without stopping it, and stands until the thread has run. A method finds out which
 * threads have, and gets the stacks of those that are running.
 *
 * Any of this can wait on the target's locks, so samplers belong to a worker's thread.
 */

#include "libcore/base/time_budget.h"
#include "libcore/instruments/sampler/fork_watch.h"
#include "libcore/instruments/sampler/model/wallclock.h"
#include "libcore/instruments/sampler/stop_policy.h"
#include "libcore/instruments/sampler/task_sampler.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/proc/remote_memory.h"
#include "libcore/linux/proc/task_files.h"
#include "libcore/session/source.h"
#include "libcore/unwind/unwinder.h"

/* What the samplers of one run share. */
struct sampling {
    struct event_sink sink;
    int64_t interval_ns;
    struct stack_options options;
    const struct sampler_method *method;
    bool is_source_named; /* the method is no fallback */
    bool is_wide;         /* the events are on whole CPUs */
    char *cgroup;         /* its directory, or NULL */
    int64_t attached_ns;  /* CPU time from before it is no part of the run */
    int64_t tick_ns, epoch_offset_ns;
    uint64_t ticks_due; /* how many the latest stands for */
    VEC(struct sampler *) samplers;
    struct map sampler_by_pid;
    struct perf *perf;
    struct task_reader files;
    struct ptrace_sampler ptrace;
    struct intern_pool labels, notices;
    size_t ended_threads, probes;
    pid_t task_groups; /* how many have got an id */
    uint64_t sent_weight;
    uint32_t first_label; /* the number that the first gets */
    bool lacks_kernel_stacks;
    int64_t planned_ns;     /* when BPF last got a copy plan, or 0 */
    bool reads_frames_late; /* a runtime's, without BPF; see running_stack.h */
    struct remote_window window;
    struct unwinder unwinder; /* its process set has one member for each sampler */

    /* The rest is for sampler_set.c to choose the processes by. */
    VEC(struct target) targets;
    /* Those sampled before a pause; their parents may have gone since. */
    VEC(struct process_id) previous;
    struct map tried; /* the pids of children, while they are listed */
    struct time_budget searching;
    bool is_paused;
    struct fork_watch forks; /* during a pause */
};

typedef VEC(struct frame) frame_list;

/* How a blocked thread depends on others. See lock_verdict.h. */
struct dependence {
    pid_t awaited; /* the thread that it waits for in its runtime, with no timeout; or 0 */
    bool needs_analysis;
};

struct sampled_thread {
    pid_t tid, inner_tid;
    char name[TASK_NAME_SIZE];
    uint64_t runtime_name_hash; /* of its runtime's name for it, which goes before the kernel's */
    bool exited;
    bool is_pooled;           /* its samples go to the one thread that stands for all late ones */
    frame_list running_stack; /* the latest, if any */
    frame_list blocked_stack; /* empty unless it is known to be blocked there still */
    enum gil_state running_gil, blocked_gil; /* of those two */
    struct lock_wait lock;                   /* of the blocked stack */
    /* If that was a wait for the GIL: its frames stay in `blocked_stack` when it is emptied. */
    struct {
        uint64_t switches;
        size_t depth;
    } gil_wait;
    struct dependence dependence; /* when it was last found blocked */
    uint64_t blocked_ticks; /* not sent yet; without a stack, they get the next that is read */

    int64_t blocked_until_ns; /* the last of those ticks */

    struct wallclock clock;        /* by perf */
    unsigned cpu;                  /* as in a sample */
    bool may_have_ended, has_left; /* it may have ended unsaid; it has said that it is ending */
    bool has_copying_counter;
    int64_t switches_since_ns;     /* if it has an event of its own that reports them */
    struct task_schedule schedule; /* by polling, at the last look */
    uint32_t refusals;             /* of ptrace, in a row */
    struct stop_history history;
    uint64_t sampled_cpu_ns; /* its CPU time up to which it has been sampled */
    uint32_t idle_polls, ticks_to_skip;
};

struct sampler {
    struct sampling *sampling;
    const struct sampler_method *method;
    struct process_label process;
    struct followed_process *followed;
    VEC(struct sampled_thread *) threads;
    struct map thread_by_tid; /* without those that have exited */
    bool awaits_exec, has_inner_ids;
    bool was_counted; /* a tick has found it alive */

    bool is_denied_by_setuid;
    uint64_t stack_start;
    struct task_sampler tasks;
    struct time_budget listing, rereading;
};

struct sampler_method {
    /* It has to get the maps and the threads, unless the sampler awaits an exec. */
    bool (*attach)(struct sampler *sampler, struct error *error);
    /* Counts one sample for every thread. */
    void (*tick)(struct sampler *sampler);
    /* Optional. */
    void (*flush)(struct sampler *sampler, bool final);
};

/* The last sees only what /proc says of a thread, and stands in when memory cannot be read. */
extern const struct sampler_method by_perf, by_polling, from_outside;

/* With `awaits_exec`, sampling begins when the process execs. */
struct sampler *sampler_open(struct sampling *sampling, const struct process_label *process,
                             bool awaits_exec, struct error *error);
/* One without maps or threads yet. Each is listed in its sampling until it is closed. */
struct sampler *sampler_new(struct sampling *sampling, const struct process_label *process);
/* Its place in `samplers` is for the caller to remove. */
void sampler_close(struct sampler *sampler);
/* Whether there was a thread to count. */
bool sampler_tick(struct sampler *sampler);
/* Sends the samples that are held back to be sent in bulk; if `final`, every last one. */
void sampler_flush(struct sampler *sampler, bool final);

/* Whether only the events' own samples count, and our ticks are for nothing. */
static inline bool sampling_is_by_events(const struct sampling *sampling)
{
    return sampling->method == &by_perf && sampling->options.on_cpu && sampling->options.is_timed;
}

/* The rest is for the methods. */

/* Each text is told once. */
void sampling_notify(struct sampling *sampling, const char *text);
bool sampler_read_maps(struct sampler *sampler, struct error *error);
void sampler_discover_threads(struct sampler *sampler);
struct sampled_thread *sampler_add_thread(struct sampler *sampler, pid_t tid, const char *name);
void sampler_rename_thread(const struct sampler *sampler, struct sampled_thread *thread,
                           const char *name);
/* Keeps what has been captured as the thread's running or blocked stack. */
void sampler_keep_stack(const struct sampler *sampler, struct sampled_thread *thread,
                        const struct captured_stack *stack, bool is_running);
void sampler_end_thread(struct sampler *sampler, struct sampled_thread *thread);

/* Says that a thread has ended, or with 0 that the process's program has. */
void sampler_send_exit(const struct sampler *sampler, pid_t tid);
void sampler_send_running(const struct sampler *sampler, const struct sampled_thread *thread,
                          int64_t time_ns, const struct frame *frames, size_t depth,
                          uint64_t weight);
/* As of the latest tick. */
void sampler_send_unseen(const struct sampler *sampler, const struct sampled_thread *thread,
                         uint64_t running_ticks);
/* For when the thread has run. */
void sampler_forget_blocked(const struct sampler *sampler, struct sampled_thread *thread);
/* Counts so many ticks, up to the latest, as blocked. */
void sampler_count_blocked(const struct sampler *sampler, struct sampled_thread *thread,
                           uint64_t ticks);

void frame_list_set(frame_list *list, const struct frame *frames, size_t depth);
