#pragma once

/* The tasks that tracefs tells of, and what has to be asked of /proc about them. */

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

/*
 * Asks /proc what a descriptor, or all of them, stand for. It may have changed since the event that
 * is being taken, so an answer is kept only if no call from there on can have changed it.
 */
void tracefs_task_look_up(struct tracefs_tasks *tasks, struct tracefs_task *task, int fd);
void tracefs_task_look_up_all(struct tracefs_tasks *tasks, struct tracefs_task *task);
