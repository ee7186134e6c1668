#pragma once

/* The kinds of wait, and how a thread's state and its place in the kernel tell them apart. */

#include "libcore/linux/proc/wait.h"

/* The numbers are part of the recording format, so a new kind goes just before WAIT_UNKNOWN. */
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
    WAIT_RUNTIME_LOCK = 24, /* one of a language runtime; wait_graph.h says when that is stuck */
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

/* What /proc tells of one thread. */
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

/* `stack` is the kernel's, as function names with blanks between, innermost first; or NULL. */
enum wait_kind wait_classify(const struct thread_facts *facts, const char *stack);

/* For scripts, like "file_lock", and for people, like "file lock". */
const char *wait_kind_key(enum wait_kind kind);
const char *wait_kind_label(enum wait_kind kind);

/* Whether a thread in such a wait wakes now and then without getting anywhere. */
bool wait_retries(enum wait_kind kind);

/* The call that it is in; one without a name if there is none, or it is unknown. */
const struct syscall *wait_call(const struct thread_facts *facts);
struct syscall_id wait_call_id(const struct thread_facts *facts);
/* `calls` are names with blanks between. One that ends in * is a prefix. */
bool wait_is_in_call(const struct thread_facts *facts, const char *calls);
/* Whether its futex is one that no other process can share. */
bool wait_is_private(const struct thread_facts *facts);
/* Whether it waits for a futex to change, at the address in its first argument. */
bool wait_is_futex_wait(const struct thread_facts *facts);
/* Whether its call's arguments limit the wait. A socket's own timeout cannot be seen. */
bool wait_has_timeout(const struct thread_facts *facts);
/* Whether only a signal that has a handler can end its wait, as in pause and sigsuspend. */
bool wait_is_for_handler(const struct thread_facts *facts);
bool wait_is_write(const struct thread_facts *facts);
/* Whether these bytes at its futex are a glibc semaphore. Its process has `threads`. */
enum { SEMAPHORE_SIZE = 12 };
bool wait_is_semaphore(const struct thread_facts *facts, const void *bytes, uint32_t threads);
/* Whether its futex call could be a wait for a glibc mutex, whose address is its first argument. */
bool wait_may_be_mutex(const struct thread_facts *facts);
/* The owner of the mutex that has these MUTEX_SIZE bytes, or 0 if they are not a locked mutex. */
enum { MUTEX_SIZE = 20 };
pid_t wait_mutex_owner(const struct thread_facts *facts, const void *bytes);
/*
 * These two get the bytes around its futex, from so many before the address rounded down to 8.
 * The first gives the id of the glibc thread whose end it waits for, or 0.
 */
enum { JOIN_BYTES_BEFORE = 1024, JOIN_BYTES = JOIN_BYTES_BEFORE + 32, CONDITION_BYTES_BEFORE = 40 };
pid_t wait_joined_thread(const struct thread_facts *facts, const void *bytes);
bool wait_is_condition(const struct thread_facts *facts, const void *bytes);
/* Whether it is in a call that holds its address space's lock for as long as it waits. */
bool wait_holds_mmap_lock(const struct thread_facts *facts, const char *stack);
