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
enum stack_site { AT_BLOCKING, AT_CALL, AT_FAULT, STACK_SITES };
#define STACK_SITE_NAMES "blocking calls faults"

/* What each has in its values. */
enum trace_record_kind {
    TRACE_BEGIN,         /* topics, whether it is the whole system; again after each gap or slice */
    TRACE_TICK,          /* all before this has been told */
    TRACE_GAP,           /* events lost; nothing is known from here to the next TRACE_BEGIN */
    TRACE_DROPPED,       /* how many stacks, page-ins or signposts were lost */
    TRACE_STATE,         /* thread_state, for a thread that has had no switch since the beginning */
    TRACE_IN_CALL,       /* like TRACE_ENTER, for a call that began earlier */
    TRACE_SWITCH,        /* the thread that comes, the ending of the one that goes */
    TRACE_WAKE,          /* the thread that is woken, waker_kind */
    TRACE_ENTER,         /* the label "call(argument,...)", the arguments */
    TRACE_EXIT,          /* that label, the result with its sign in the lowest bit */
    TRACE_FAULT,         /* fault_kind, the region's label, the address */
    TRACE_PAGE_IN,       /* the thread's latest fault had to read */
    TRACE_INTERRUPT,     /* label, whether it is a softirq */
    TRACE_INTERRUPT_END, /* of the innermost on this CPU */
    TRACE_DISK,          /* number, the device's label, disk_work, sector, bytes */
    TRACE_DISK_END,      /* number, errno */
    TRACE_LOCK,          /* a number for the kernel's lock, lock_kind */
    TRACE_LOCK_END,      /* that number */
    TRACE_SIGNPOST,      /* signpost_kind, code, four values */
    TRACE_STACK,         /* stack_site; it is that of the next timed sample in the stream */
    TRACE_TRIGGER,       /* how long the call or delay that ends here took, whether it is a call */

    /* From here on each has a text. */
    TRACE_LABEL = 24, /* its number */
    TRACE_THREAD,     /* thread_role, pid, tid, a number for its address space; its name */
    TRACE_CODE_NAME,  /* a signpost's code */
};

enum thread_role { ROLE_OUTSIDER, ROLE_PRESENT, ROLE_NEWBORN };

enum thread_state {
    STATE_UNKNOWN,
    STATE_RUNNING,
    STATE_RUNNABLE,
    STATE_BLOCKED,
    STATE_GONE,
    STATE_LOST, /* in a gap */
    THREAD_STATES,
};

/* Why a thread left its CPU. */
enum ending {
    ENDING_PREEMPTED,
    ENDING_SLEEPING,
    ENDING_UNINTERRUPTIBLE,
    ENDING_STOPPED,
    ENDING_EXITED,
    ENDINGS,
};

enum waker_kind { BY_THREAD, BY_INTERRUPT, BY_SOFTIRQ };

enum fault_kind {
    FAULT_UNKNOWN,
    FAULT_ZERO_FILL,
    FAULT_PAGE_CACHE,
    FAULT_COPY_ON_WRITE,
    FAULT_PAGE_IN,
    FAULT_OTHER,
    FAULT_KINDS,
};

enum disk_work { WORK_READ, WORK_WRITE, WORK_FLUSH, WORK_OTHER };

enum lock_kind {
    LOCK_MUTEX,
    LOCK_FUTEX,
    LOCK_KERNEL_SPIN,
    LOCK_KERNEL_MUTEX,
    LOCK_KERNEL_READ,
    LOCK_KERNEL_WRITE,
    LOCK_KINDS,
};

enum signpost_kind { SIGNPOST_POINT, SIGNPOST_BEGIN, SIGNPOST_END, SIGNPOST_KINDS };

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
    int64_t
        time_ns; /* since 1970; each trace record says how much later it is than the one before */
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
