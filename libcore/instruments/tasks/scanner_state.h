#pragma once

/* The scanner's state, and the functions that its files share. Only this folder includes it. */

#include "libcore/base/clock.h"
#include "libcore/base/map.h"
#include "libcore/instruments/tasks/scanner.h"
#include "libcore/instruments/waits/public.h"
#include "libcore/linux/proc/users.h"
#include "libcore/record/snapshot.h"

/* The sets of fields that are read, and sent, together. */
enum field_set {
    FIELDS_STAT,
    FIELDS_OWNER,
    FIELDS_MEMORY,
    FIELDS_SWAP,
    FIELDS_DESCRIPTORS,
    FIELDS_IO,
    FIELDS_CGROUP,
    FIELDS_THREADS,
    FIELDS_RUNNING,
    FIELDS_WAITS,
    FIELDS_STUCK,
    FIELDS_COMMAND,
    FIELDS_PSS,
    FIELDS_REGIONS,
    FIELD_SETS,
};

enum { ALL_FIELDS = (1 << FIELD_SETS) - 1 };
_Static_assert(ALL_FIELDS <= UINT16_MAX, "`due` has a bit for each");

#define READ_TIMEOUT_NS (40 * MILLISECOND_NS)
#define BLOCKED_TIME_BUDGET_NS (4 * READ_TIMEOUT_NS)

/* How long a wait has to last to count as stuck. */
#define CONFIRM_NS (200 * MILLISECOND_NS)

/* A second less than the 15 s by which ptop(1) says that a figure may lag. */
#define MAX_LAG_NS (14 * SECOND_NS)

/* A thread that was found in a wait that is a fault if it lasts. */
struct suspect_thread {
    pid_t tid;
    enum wait_kind kind;
    uint64_t turns;
    int64_t since_ns, seen_ns;
};

/* Kept only for a process that has a suspect thread or lock, or whose cmdline blocks. */
struct stuck_state {
    VEC(struct suspect_thread) suspects;
    struct lock_check *lock_check; /* that awaits its second look, or NULL */
    pid_list lock_waiters;         /* stuck on a runtime's lock; 0 stands for goroutines */
    int64_t lock_waiters_since_ns;
    int64_t locked_since_ns, tried_ns; /* when its cmdline first and last blocked; 0 if it reads */
    enum wait_kind lock;
    uint32_t disk_sleepers;
};

/* What the scanner keeps of a process to tell what to read next. The values are not kept. */
struct scanned {
    struct process_id id; /* without a start until its stat has been read */
    int64_t cpu_ns;
    int64_t refreshed_ns, inspected_ns;
    int64_t locks_checked_ns, locks_due_ns; /* those of a language runtime; 0 at first */
    uint32_t hashes[FIELD_SETS];            /* of what was last sent */
    uint32_t threads, running_threads;
    uid_t uid;
    pid_t ppid;
    /* For FIELDS_PSS and FIELDS_REGIONS: when a slow walk may be done again. */
    int64_t walk_due_ns[2];
    pid_t live_tid; /* 0 unless the main thread has exited before the others */
    uint16_t due;   /* a bit for each field set */
    char state;
    bool announced, gone, is_kernel, ran, visible;
    bool has_unknown_wait, has_futex_wait;
    bool needs_lock_check, has_known_futexes; /* that check explained every wait on one */
    bool listed;                              /* it is in the request's `visible` */
    struct own_io *io;
    struct stuck_state *stuck_state;
    struct map thread_hashes; /* by tid, of the threads that have been sent */
};

/* How things stood when the list of processes was last brought up to date. */
struct pid_scan {
    uint64_t forks;
    pid_t last_pid, earlier_pid;
    int64_t listed_ns;
};

struct scanner {
    struct system_reader *system;
    struct task_reader files;
    struct users users;
    struct runtime_reader runtimes; /* it holds nothing between scans */
    int64_t lock_checks_paid_ns;    /* when their cost so far will have been paid for */
    VEC(struct scanned) processes;  /* by pid */
    unsigned needs, needs_of_all, partial;
    unsigned unread; /* why something could not be read since the last refresh: enum partiality */
    bool rereads;    /* the last refresh could not read everything */
    struct map pids; /* that were chosen: 1 until the process has gone */
    bool has_user;
    uid_t user;
    bool counts_running; /* the kernel's count of running threads has some that we do not list */
    struct pid_scan pid_scan;
    int64_t tick_ns;
    bool has_clocks;

    /* Of the scan that is under way. */
    const struct scan_request *request;
    int64_t now_ns;                      /* by SYSTEM_UPTIME_NS */
    VEC(struct scanned *) due_processes; /* the processes that there is anything to do for */
    struct buffer *out;
    struct buffer fields; /* being put together for scanner_send() */
};

static inline bool fields_are_due(const struct scanned *process, enum field_set set)
{
    return process->due >> set & 1 && !process->gone;
}

/* If so, its threads need not be listed. */
static inline bool has_only_main_thread(const struct scanned *process)
{
    return process->threads == 1 && !process->live_tid;
}

/*
 * Sends `fields` unless they are what that field set last sent, and empties them. It is then not
 * due.
 */
void scanner_send(struct scanner *scanner, struct scanned *process, enum field_set set);

/* Frees all that is kept of a process. */
void scanner_forget(struct scanner *scanner, struct scanned *process);

/* Whether -p and -u allow it. */
bool scanner_has_chosen(const struct scanner *scanner, const struct scanned *process);
/* What is to be read of this process: bits of enum need. */
unsigned scanner_needs(const struct scanner *scanner, const struct scanned *process);

/* pid_scan.c. `forks` has to be read first, so that whatever is missed now will change it. */
void pid_scan_update(struct scanner *scanner, uint64_t forks);
void pid_scan_read_clocks(struct scanner *scanner);
struct scanned *pid_scan_find(const struct scanner *scanner, pid_t pid);

/* process_fields.c: the fields that a stat file gives, for a process and for a thread alike. */
void fields_add_stat(struct buffer *fields, const struct task_stat *stat);
/* An empty wait channel is unknown. */
void fields_add_channel(struct buffer *fields, const char *channel);
void fields_read_stat(struct scanner *scanner);
/* Reads the set for each process for which it is due. */
void field_set_read(struct scanner *scanner, enum field_set set);

/* io.c */
/* Keeps each child's counts with its parent, for when that reaps it. */
void io_note_children(struct scanner *scanner);
/* Adds to the scanner's fields what a process has read and written itself. */
void io_add_own(struct scanner *scanner, struct scanned *process);
void io_forget(struct scanned *process);

/* threads.c */
void threads_count_running(struct scanner *scanner);
void threads_read(struct scanner *scanner);
/* Writes that its threads have gone, if they were ever sent. */
void threads_forget(struct scanner *scanner, struct scanned *process);

/* runtime_locks.c. A scan has to call both, in this order. */
void runtime_locks_look_again(struct scanner *scanner);
void runtime_locks_check(struct scanner *scanner);

/* stuck.c */
struct stuck_state *stuck_state_of(struct scanned *process);
void stuck_inspect(struct scanner *scanner);
/*
 * Takes note of a read that needs the mmap lock. False if it blocked, but may only have been slow.
 */
bool stuck_note_read(struct scanner *scanner, struct scanned *process,
                     const struct read_result *result);
/* Adds one thread's verdict to the scanner's fields. */
void stuck_add_thread(struct scanner *scanner, const struct scanned *process, pid_t tid);
void stuck_report(struct scanner *scanner);
void stuck_forget(struct scanned *process);
