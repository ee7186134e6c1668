#pragma once

/* What a thread waits for, and what /proc shows of that. */

#include "libcore/base/clock.h"
#include "libcore/linux/syscall.h"
#include "libcore/record/process.h"

enum { WAIT_CHANNEL_SIZE = 64 };

/* The numbers are part of the recording format. */
enum wait_kind {
    WAIT_RUNNING = 0,
    WAIT_IDLE = 1, /* known to wait for work, or for time to pass */
    /* These wait for somebody else, and are stuck only if that one is. */
    WAIT_CHILD = 2,
    WAIT_JOIN = 3,
    WAIT_PIPE_EMPTY = 4,
    /* These are stuck if they last. */
    WAIT_PIPE_FULL = 5,
    WAIT_MUTEX = 6,
    WAIT_FILE_LOCK = 7,
    WAIT_VFORK = 8,
    WAIT_FUSE = 9,
    WAIT_NFS = 10,
    WAIT_MMAP_LOCK = 11,
    WAIT_EXEC_LOCK = 12,
    WAIT_STOPPED = 13,
    WAIT_TRACED = 14,
    WAIT_FROZEN = 15,
    WAIT_DISK = 16,
    WAIT_RECLAIM = 17,
    WAIT_MEMORY_LIMIT = 18,
    WAIT_CPU_LIMIT = 19,
    WAIT_KERNEL = 20, /* uninterruptible, and we cannot tell for what */
    WAIT_SMB = 21,
    WAIT_CEPH = 22,
    WAIT_9P = 23,
    /* Asleep, and nothing tells whether that will end. It is never recorded. */
    WAIT_UNKNOWN,
    WAIT_KINDS,
};

/* How long a full pipe may be only the sign of a slow reader. */
#define SLOW_PIPE_NS (10 * SECOND_NS)

static inline bool wait_is_running_or_idle(enum wait_kind kind)
{
    return kind == WAIT_RUNNING || kind == WAIT_IDLE;
}

static inline bool wait_can_be_stuck(enum wait_kind kind)
{
    return kind < WAIT_KINDS && !wait_is_running_or_idle(kind) && kind != WAIT_CHILD &&
           kind != WAIT_JOIN && kind != WAIT_PIPE_EMPTY && kind != WAIT_UNKNOWN;
}

/* Whether it is a wait for the server of a file system. */
static inline bool wait_is_for_mount(enum wait_kind kind)
{
    return kind == WAIT_FUSE || kind == WAIT_NFS || kind == WAIT_SMB || kind == WAIT_CEPH ||
           kind == WAIT_9P;
}

/* Where a thread that is off the CPU entered the kernel. */
struct task_position {
    bool running; /* nothing else is known then */
    bool in_call;
    uint32_t number;
    uint64_t arguments[SYSCALL_ARGUMENTS];
    uint64_t sp, pc;
};

struct thread_facts {
    pid_t pid, tid;
    char name[TASK_NAME_SIZE];
    char state;                           /* 0 if the thread has gone */
    char wait_channel[WAIT_CHANNEL_SIZE]; /* empty if it is unknown */
    bool unreadable;                      /* reading about it blocks, on its process's exec lock */
    bool denied;                          /* we may not see its call */
    bool is_kernel;
    bool has_position;
    struct task_position position;
    pid_t mutex_owner; /* in the thread's own PID namespace; 0 unless it waits for a mutex */
    uint64_t turns;    /* how often it has had a CPU; 0 if unknown */
    enum wait_kind kind;
};

static inline bool thread_is_alive(const struct thread_facts *facts)
{
    return facts->state && facts->state != 'Z';
}
