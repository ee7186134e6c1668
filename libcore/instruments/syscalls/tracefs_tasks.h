#pragma once

/*
 * The tasks that the tracefs tracer follows, each with a model of its descriptor table.
 *
 * Tracepoints give descriptors only as numbers, so paths come from the calls that opened them. A
 * descriptor that was opened before tracing began, or during a gap, is looked up in /proc. But
 * /proc shows the present, and the event being handled is in the past. So after a look-up the ring
 * is read again, and the answer is kept only if none of the queued calls can have changed that
 * descriptor.
 */

#include "libcore/base/time_budget.h"
#include "libcore/instruments/files/public.h"
#include "libcore/instruments/syscalls/tracefs_events.h"
#include "libcore/linux/proc/task_files.h"
#include "libcore/linux/tracefs/ids.h"

struct tracefs_process {
    unsigned holders;
    pid_t pid; /* 0 if we could not learn it */
    int32_t global_pid;
    char name[TASK_NAME_SIZE];
    bool compat;
    bool shares_ids; /* its forks return the ids that we see */
};

struct tracefs_task {
    struct raw_thread thread; /* without its process's pid and name */
    struct tracefs_process *process;
    struct descriptors files;
    bool awaits_exec;
    bool skips_exit; /* of the call that started it, or of one whose entry was lost */
    bool has_executed;
    int64_t since_ns, running_since_ns;

    /* Of the call that it is in. */
    struct file_name *bases[SYSCALL_OPERANDS];
    char *names[SYSCALL_OPERANDS];
    bool cut[SYSCALL_OPERANDS];
    bool waited;
    int64_t left_cpu_ns, wait_ns;
};

struct tracefs_tasks {
    struct call_events events;
    size_t next_event; /* the one in the queue that is being taken */
    struct trace_ids ids;
    struct map by_id; /* by their global ids */
    struct name_pool names;
    struct task_reader reader;
    struct time_budget looking;
};

struct tracefs_task *tracefs_task_find(const struct tracefs_tasks *tasks, uint64_t global_id);
void tracefs_task_remove(struct tracefs_tasks *tasks, int32_t global_id);
void tracefs_task_end_call(struct tracefs_task *task);
/* For a CALL_EVENT_BIRTH. */
void tracefs_task_add_child(struct tracefs_tasks *tasks, const struct tracefs_task *parent,
                            const struct call_event *birth);

/* Adds the threads of a process that are new to us, and appends their global ids to `ids`. */
void tracefs_tasks_discover(struct tracefs_tasks *tasks, pid_t pid, bool launched,
                            struct buffer *ids);
/* Once they are being recorded: finds the calls that the tasks of those ids are in already. */
void tracefs_tasks_find_calls(struct tracefs_tasks *tasks, const char *ids);

/* These ask /proc what a descriptor, or all of them, stand for. */
void tracefs_task_snapshot_up(struct tracefs_tasks *tasks, struct tracefs_task *task, int fd);
void tracefs_task_snapshot_up_all(struct tracefs_tasks *tasks, struct tracefs_task *task);
