#pragma once

/*
 * What systrace records: trace records, in order of time, packed into blocks. Threads and labels
 * are numbers that earlier trace records define; 0 is none, and for a thread also the idle task.
 *
 * All numbers here are part of the recording format.
 */

#include "libcore/base/varint.h"

/* What can be recorded beside the scheduler's own events. */
enum topic {
    TOPIC_CALLS = 1 << 0,
    TOPIC_FAULTS = 1 << 1,
    TOPIC_INTERRUPTS = 1 << 2,
    TOPIC_DISK = 1 << 3,
    TOPIC_KERNEL_LOCKS = 1 << 4,
    TOPIC_SIGNPOSTS = 1 << 5,
    ALL_TOPICS = (1 << 6) - 1,
};

/* In the order of their bits, with blanks between. */
#define TOPIC_NAMES "calls faults interrupts disk kernel-locks signposts"

/* Where a stack can be taken. */
enum stack_site { AT_BLOCKING = 0, AT_CALL = 1, AT_FAULT = 2, STACK_SITES };
#define STACK_SITE_NAMES "blocking calls faults"

/* The comments list the `values` of each kind. */
enum trace_record_kind {
    TRACE_BEGIN = 0,    /* topics, whether it is the whole system; again after each gap or slice */
    TRACE_TICK = 1,     /* everything before this time has been sent */
    TRACE_GAP = 2,      /* events lost; nothing is known from here to the next TRACE_BEGIN */
    TRACE_DROPPED = 3,  /* how many stacks, page-ins or signposts were lost */
    TRACE_STATE = 4,    /* thread_state, for a thread that has had no switch since the beginning */
    TRACE_IN_CALL = 5,  /* like TRACE_ENTER, for a call that began earlier */
    TRACE_SWITCH = 6,   /* the thread that comes, the ending of the one that goes */
    TRACE_WAKE = 7,     /* the thread that is woken, waker_kind */
    TRACE_ENTER = 8,    /* the label "call(argument,...)", the arguments */
    TRACE_EXIT = 9,     /* that label, the result with its sign in the lowest bit */
    TRACE_FAULT = 10,   /* fault_kind, the region's label, the address */
    TRACE_PAGE_IN = 11, /* the thread's latest fault had to read */
    TRACE_INTERRUPT = 12,     /* label, whether it is a softirq */
    TRACE_INTERRUPT_END = 13, /* of the innermost on this CPU */
    TRACE_DISK = 14,          /* number, the device's label, disk_work, sector, bytes */
    TRACE_DISK_END = 15,      /* number, errno */
    TRACE_LOCK = 16,          /* a number for the kernel's lock, lock_kind */
    TRACE_LOCK_END = 17,      /* that number */
    TRACE_SIGNPOST = 18,      /* signpost_kind, code, four values */
    TRACE_STACK = 19,         /* stack_site; it is that of the next timed sample in the stream */
    TRACE_TRIGGER = 20, /* how long the call or delay that ends here took, whether it is a call */

    /* These have a text as well. */
    TRACE_LABEL = 24,     /* its number */
    TRACE_THREAD = 25,    /* thread_role, pid, tid, a number for its address space; its name */
    TRACE_CODE_NAME = 26, /* a signpost's code */
};

enum thread_role { ROLE_UNTRACED = 0, ROLE_PRESENT = 1, ROLE_NEW = 2 };

enum thread_state {
    STATE_UNKNOWN = 0,
    STATE_RUNNING = 1,
    STATE_RUNNABLE = 2,
    STATE_BLOCKED = 3,
    STATE_GONE = 4,
    STATE_LOST = 5, /* in a gap */
    THREAD_STATES,
};

/* Why a thread left its CPU. */
enum ending {
    ENDING_PREEMPTED = 0,
    ENDING_SLEEPING = 1,
    ENDING_UNINTERRUPTIBLE = 2,
    ENDING_STOPPED = 3,
    ENDING_EXITED = 4,
    ENDINGS,
};

enum waker_kind { BY_THREAD = 0, BY_INTERRUPT = 1, BY_SOFTIRQ = 2 };

enum fault_kind {
    FAULT_UNKNOWN = 0,
    FAULT_ZERO_FILL = 1,
    FAULT_PAGE_CACHE = 2,
    FAULT_COPY_ON_WRITE = 3,
    FAULT_PAGE_IN = 4,
    FAULT_OTHER = 5,
    FAULT_KINDS,
};

enum disk_work { WORK_READ = 0, WORK_WRITE = 1, WORK_FLUSH = 2, WORK_OTHER = 3 };

enum lock_kind {
    LOCK_MUTEX = 0,
    LOCK_FUTEX = 1,
    LOCK_KERNEL_SPIN = 2,
    LOCK_KERNEL_MUTEX = 3,
    LOCK_KERNEL_READ = 4,
    LOCK_KERNEL_WRITE = 5,
    LOCK_KINDS,
};

/* Whether a program's own lock is meant, and not one of the kernel's. */
static inline bool lock_is_futex(enum lock_kind kind)
{
    return kind == LOCK_MUTEX || kind == LOCK_FUTEX;
}

enum signpost_kind { SIGNPOST_POINT = 0, SIGNPOST_BEGIN = 1, SIGNPOST_END = 2, SIGNPOST_KINDS };

enum { MAX_TRACE_VALUES = 7, SIGNPOST_VALUES = 4, MAX_TRACE_CPUS = 8192 };

struct trace_record {
    enum trace_record_kind kind;
    uint32_t cpu;
    int64_t time_ns;
    uint64_t thread;
    unsigned count; /* of values; reading sets the rest to 0 */
    uint64_t values[MAX_TRACE_VALUES];
    const char *text;
};

/* For the last members of a struct trace_record. */
#define TRACE_VALUES(...) .count = COUNT_OF(((uint64_t[]){__VA_ARGS__})), .values = {__VA_ARGS__}

struct trace_block {
    int64_t time_ns; /* since 1970; each record has its distance from the one before */
    const char *bytes;
    size_t size;
    uint64_t count;
};

/* `*latest_ns` is the time of the trace record before, and moves on. Time never runs backwards. */
void trace_record_add(struct buffer *out, int64_t *latest_ns, const struct trace_record *record);
/* The reverse, with a text that is borrowed. False at the end, and at damage. */
bool trace_record_take(struct bytes *bytes, int64_t *latest_ns, struct trace_record *record);

static inline uint64_t trace_record_signed(int64_t number)
{
    return (uint64_t)number << 1 ^ -((uint64_t)number >> 63);
}

static inline int64_t trace_record_sign_of(uint64_t value)
{
    return (int64_t)(value >> 1 ^ -(value & 1));
}
