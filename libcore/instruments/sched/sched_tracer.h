#pragma once

/*
 * The state that the files of systrace's source share. They turn the kernel's records into trace
 * records, all on one worker thread. sched_source.c explains how.
 */

#include "libcore/instruments/sched/disks.h"
#include "libcore/instruments/sched/sched_events.h"
#include "libcore/instruments/waits/public.h"
#include "libcore/linux/perf/perf.h"
#include "libcore/linux/tracefs/ids.h"
#include "libcore/session/source.h"
#include "libcore/unwind/perf_follower.h"

struct call_label {
    uint32_t label, argument_count;
};

struct task {
    uint64_t number; /* in the trace; unlike an id, it is never reused */
    int32_t id;      /* in the first PID namespace */
    pid_t pid, tid;  /* in ours, or 0 */
    enum thread_role role;
    uint64_t space_number;
    char name[TASK_NAME_SIZE];
    uint32_t round;   /* in which its TRACE_THREAD was last written */
    bool awaits_exec; /* it is our child before its exec, and counts as untraced */
    bool is_exiting;  /* perf has reported its exit */
    bool is_sampled;  /* perf is copying its stack, for the record that comes next */
    pid_t child_tid;  /* of the thread that it is creating */

    enum thread_state state;
    uint32_t cpu;
    int64_t runnable_ns; /* since when; 0 if unknown */
    bool has_early_wake; /* it was woken before it had left its CPU */

    struct call_label call; /* zero outside one */
    struct syscall_id call_id;
    uint64_t arguments[SYSCALL_ARGUMENTS];
    int64_t call_ns;
};

typedef VEC(struct task *) sched_task_list;

struct cpu_state {
    int64_t interrupted_ns; /* when an interrupt last ended, unless a thread has worked since */
    bool has_own_softirq;
};

enum notice {
    NOTICE_SWAP_CACHE,
    NOTICE_NUMA_HINTS,
    NOTICE_WRITE_BACK,
    NOTICE_MUSL,
    NOTICE_FUTEX_WAITV,
    NOTICES,
};

struct notices {
    bool is_sent[NOTICES];
    bool has_checked;
    uint64_t numa_hints, written_bytes; /* at the last check */
};

struct sched_tracer {
    struct sched_options options;
    bool is_whole_system;
    struct trace_writer writer;
    struct sched_events events;
    struct trace_ids ids;
    struct perf *perf;
    struct perf_follower follower;
    struct disks disks;
    struct notices notices;
    int64_t end_ns; /* NEVER_NS until it is known */
    bool is_triggered;

    struct map tasks, tasks_by_tid;
    uint64_t task_count;
    bool has_nameless;
    bool has_kernel_workers; /* the kernel has started a thread for a target, outside the filter */
    pid_t launched;

    struct task_reader reader;
    struct map thread_scan; /* by id, the thread_facts of a thread scan that is not applied yet */
    int64_t thread_scan_ns; /* when that ended; NEVER_NS if there is none */

    struct call_label calls[2][SYSCALL_NUMBERS];
    struct map lock_numbers;
    uint64_t lock_count;
    struct cpu_state cpus[MAX_TRACE_CPUS];

    struct map armed_files;
    size_t armed_modules, privileged_execs;
};

/* notices.c */

void notices_send(struct sched_tracer *tracer, enum notice notice);
/* Checks /proc for their causes. It is called as tracing begins, and at each tick. */
void notices_check(struct sched_tracer *tracer, const pid_t *targets, size_t count);

/* tasks.c */

void tasks_free(struct sched_tracer *tracer);
/* The traced tasks, or all the others, in no particular order. */
sched_task_list tasks_list(const struct sched_tracer *tracer, bool traced);
static inline bool task_is_traced(const struct task *task)
{
    return task && task->role != ROLE_UNTRACED;
}
/* A new task is untraced, unless the whole system is traced. NULL for the idle task. */
struct task *tasks_find_or_add(struct sched_tracer *tracer, int32_t id, struct trace_text name);
/* For a task that passed the kernel's filter, and so is traced. NULL while it awaits its exec. */
struct task *tasks_find_traced(struct sched_tracer *tracer, int32_t id);
struct task *tasks_add_scanned(struct sched_tracer *tracer, int32_t id,
                               const struct thread_facts *facts);
void tasks_take_new_task(struct sched_tracer *tracer, const struct sched_event *event);
void tasks_take_rename(struct sched_tracer *tracer, const struct sched_event *event);
void tasks_take_exec(struct sched_tracer *tracer, const struct sched_event *event);
/* Starts to trace the command that we launched, now that it has reached its exec. */
void tasks_trace_launcher(struct sched_tracer *tracer, struct task *launcher, uint32_t cpu);
void tasks_remove(struct sched_tracer *tracer, struct task *task);
/* The same for a task whose last switch we did not get, so its end is recorded first. */
void tasks_remove_exited(struct sched_tracer *tracer, struct task *task, uint32_t cpu);
/* The task's number, or 0 for NULL. The first use in a round writes its TRACE_THREAD. */
uint64_t task_number(struct sched_tracer *tracer, struct task *task);
/* Writes what state and call it is in. */
void task_describe(struct sched_tracer *tracer, struct task *task);
/* Begins a round, after which nothing depends on what came before. */
void tasks_begin_round(struct sched_tracer *tracer, uint32_t round, bool is_after_gap);
/* Looks for the names that no record had, and forgets untraced tasks if they are too many. */
void tasks_sweep(struct sched_tracer *tracer);

/* thread_scan.c */

/* Adds the targets' threads as tasks, and to the kernel's filter if there is one. */
bool thread_scan_follow(struct sched_tracer *tracer, struct error *error);
/* Reads from /proc what state each thread is in. Apply that at `thread_scan_ns` in the records. */
void thread_scan_start(struct sched_tracer *tracer);
void thread_scan_apply(struct sched_tracer *tracer);

/* tracepoints.c */

void tracepoints_take(struct sched_tracer *tracer, const struct sched_event *event);
struct call_label tracepoints_label_call(struct sched_tracer *tracer, struct syscall_id id);

/* samples.c */

void samples_open(struct sched_tracer *tracer);
void samples_take(void *context, const struct perf_record *record);
/* The kernel takes perf events away in an exec that changes privileges. */
void samples_reattach(struct sched_tracer *tracer, const struct task *task);
/* Puts a uprobe on the signposts in a file that may be loaded later. */
bool samples_arm_file(struct sched_tracer *tracer, const char *path, struct error *error);
/* The same for the modules that are not armed yet. `is_late` says that they have been running. */
void samples_arm_modules(struct sched_tracer *tracer, bool is_late);
