#pragma once

/* Types that identify a process, and the fields of a task's stat file. */

#include <sys/types.h>

#include "libcore/base/vec.h"

/* A program's name has at most 15 bytes; that of a kernel thread can be longer. */
enum { TASK_NAME_SIZE = 64 };

typedef VEC(pid_t) pid_list;

static inline bool pid_list_has(const pid_list *pids, pid_t wanted)
{
    return vec_any(pid, pids, *pid == wanted);
}

/* Pids are reused; a pid with its start time is not. */
struct process_id {
    pid_t pid;
    uint64_t start_ticks;
};

static inline bool process_id_equal(struct process_id a, struct process_id b)
{
    return a.pid == b.pid && a.start_ticks == b.start_ticks;
}

/* Pids have at most 22 bits. */
static inline uint64_t process_id_key(struct process_id id)
{
    return id.start_ticks << 22 | (uint32_t)id.pid;
}

/* A process as messages and reports refer to it. */
struct process_label {
    struct process_id id;
    char name[TASK_NAME_SIZE];
};

struct task_stat {
    struct process_id id;
    char name[TASK_NAME_SIZE];
    char state; /* the kernel's letter */
    bool is_kernel_thread;
    pid_t ppid;
    pid_t tracer; /* only from status */
    int priority, nice, last_cpu;
    uint32_t threads;
    uint64_t minor_faults, major_faults;
    uint64_t child_minor_faults;      /* of the children that it has reaped */
    uint64_t cpu_ticks, system_ticks; /* the first includes the second */
    uint64_t stack_start, code_end;   /* the first is 0 if we may not know them */
    uint64_t virtual_bytes, resident_pages;
};

static inline bool task_is_dead(const struct task_stat *stat)
{
    return stat->state == 'Z' || stat->state == 'X';
}
