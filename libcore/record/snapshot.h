#pragma once

/*
 * The encoding of a snapshot: the machine at one instant, as what has changed since the one before.
 * The scanner writes these bytes, and the live view, the history and a recording all go through
 * them, so a replay equals the live run. The numbers below are part of the recording format,
 * auscult(5): add, but never renumber.
 */

#include "libcore/base/varint.h"

enum entry_kind {
    ENTRY_SYSTEM = 1, /* first, if it is there. A snapshot without one only touches up the last */
    ENTRY_CPU = 2,    /* each that is online, in order */
    ENTRY_PROCESS = 3,
    ENTRY_THREAD = 4,
    ENTRY_PROCESS_GONE = 5,
    ENTRY_THREAD_GONE = 6,
    ENTRY_USER = 7,
    ENTRY_TASK_COUNTS = 8, /* the whole machine's counts, where only some of its tasks are there */
};

enum system_field {
    SYSTEM_TIME_NS = 0,   /* since 1970 */
    SYSTEM_UPTIME_NS = 1, /* the clock of all rates */
    SYSTEM_TICK_NS = 2,
    SYSTEM_PRIMING = 3, /* 1: only there for the next to have rates */
    SYSTEM_PARTIAL = 4, /* a bit for each enum partiality */
    SYSTEM_LOAD_1 = 5,  /* in hundredths */
    SYSTEM_LOAD_5 = 6,
    SYSTEM_LOAD_15 = 7,
    SYSTEM_RUNNABLE_THREADS = 8, /* left out if the kernel counts threads that are not listed */
    SYSTEM_FORKS = 9,
    SYSTEM_MEMORY_TOTAL = 10, /* all sizes are bytes */
    SYSTEM_MEMORY_ACTIVE = 11,
    SYSTEM_MEMORY_INACTIVE = 12,
    SYSTEM_MEMORY_CACHE = 13,
    SYSTEM_MEMORY_FREE = 14,
    SYSTEM_MEMORY_AVAILABLE = 15,
    SYSTEM_MEMORY_COMMITTED = 16,
    SYSTEM_SWAP_TOTAL = 17,
    SYSTEM_SWAP_FREE = 18,
    SYSTEM_PAGED_IN = 19,
    SYSTEM_PAGED_OUT = 20,
    SYSTEM_SWAPPED_IN = 21,
    SYSTEM_SWAPPED_OUT = 22,
    SYSTEM_OOM_KILLS = 23,
    SYSTEM_DISK_READ = 24,
    SYSTEM_DISK_WRITTEN = 25,
    SYSTEM_NETWORK_IN = 26,
    SYSTEM_NETWORK_OUT = 27,
    SYSTEM_PRESSURE_CPU = 28, /* in hundredths of a percent */
    SYSTEM_PRESSURE_MEMORY = 29,
    SYSTEM_PRESSURE_IO = 30,
    SYSTEM_CGROUP_CPU_LIMIT = 31, /* in millionths of a CPU */
    SYSTEM_CGROUP_CPU_NS = 32,
    SYSTEM_CGROUP_PERIODS = 33,
    SYSTEM_CGROUP_THROTTLED_PERIODS = 34,
    SYSTEM_CGROUP_MEMORY_LIMIT = 35,
    SYSTEM_CGROUP_MEMORY = 36,
    SYSTEM_FIELDS,
    SYSTEM_GRAPH = 128, /* plus an enum graph: a text; only in a keyframe */
};

enum partiality {
    PARTIAL_HIDDEN = 1 << 0,    /* /proc hides other users' processes */
    PARTIAL_NO_HELPER = 1 << 1, /* what can block is not read */
    PARTIAL_UNREAD = 1 << 2,    /* /proc could not all be read; the rest tell why */
    PARTIAL_NO_DESCRIPTORS = 1 << 3,
    PARTIAL_NO_SYSTEM_FILES = 1 << 4,
    PARTIAL_NO_MEMORY = 1 << 5,
    PARTIAL_HELPER_LOST = 1 << 6,
};

enum cpu_field {
    CPU_USER = 0,
    CPU_SYSTEM = 1,
    CPU_IDLE = 2,
    CPU_IOWAIT = 3,
    CPU_STEAL = 4,
    CPU_FIELDS
}; /* ticks */

enum task_field {
    TASK_CPU_NS = 0,
    TASK_MINOR_FAULTS = 1,
    TASK_MAJOR_FAULTS = 2,
    TASK_SWITCHES = 3,
    TASK_RUN_DELAY_NS = 4,
    TASK_READ_BYTES = 5,
    TASK_WRITTEN_BYTES = 6,
    TASK_COUNTERS = 7, /* the format gives the numbers below this to counts that only go up */
    TASK_PPID = 7,     /* of a thread, its process */
    TASK_UID = 8,
    TASK_STATE = 9,
    TASK_IS_KERNEL = 10,
    TASK_PRIORITY = 11, /* plus PRIORITY_BIAS, as is the next */
    TASK_NICE = 12,
    TASK_LAST_CPU = 13,
    TASK_THREADS = 14,
    TASK_VIRTUAL_BYTES = 15,
    TASK_RESIDENT_BYTES = 16,
    TASK_SHARED_BYTES = 17,
    TASK_SWAPPED_BYTES = 18,
    TASK_PSS_BYTES = 19,
    TASK_REGIONS = 20,
    TASK_DESCRIPTORS = 21,
    TASK_DISK_SLEEPERS = 22, /* threads in state D */
    TASK_STUCK_THREADS = 23,
    TASK_STUCK_KIND = 24,     /* an enum wait_kind */
    TASK_STUCK_SINCE_NS = 25, /* by SYSTEM_UPTIME_NS */
    TASK_RUNNING_THREADS =
        26,                 /* of a process with several, if there is no SYSTEM_RUNNABLE_THREADS */
    TASK_WAIT_UNKNOWN = 27, /* 1 if a thread's wait may be one that makes it stuck, else 0 */
    /* When a count last took in bytes that may be a child's, by SYSTEM_UPTIME_NS. */
    TASK_READ_UNCERTAIN_NS = 28,
    TASK_WRITTEN_UNCERTAIN_NS = 29,
    TASK_FIELDS,

    TASK_NAME = 48, /* texts */
    TASK_COMMAND = 49,
    TASK_CGROUP = 50,
    TASK_WAIT_CHANNEL = 51,
    TASK_TEXTS_END,

    TASK_AT_LAUNCH = 128, /* plus a counter; this and the rest only in a keyframe */
    TASK_GROWTH = 192,
    TASK_GREW_NS = 193,
};

enum { PRIORITY_BIAS = 128, USER_NAME = 0 };

/* An entry is begun, given its fields, and ended. `birth` is a task's start in ticks, else 0. */
void snapshot_begin(struct buffer *out, enum entry_kind kind, uint64_t id, uint64_t birth);
void snapshot_number(struct buffer *out, unsigned field, uint64_t number);
void snapshot_text(struct buffer *out, unsigned field, const char *text);
void snapshot_unknown(struct buffer *out, unsigned field);
void snapshot_end(struct buffer *out);
/* These write a whole entry. `fields` have been written apart, or are NULL. */
void snapshot_add_entry(struct buffer *out, enum entry_kind kind, uint64_t id, uint64_t birth,
                        const struct buffer *fields);
void snapshot_add_user(struct buffer *out, uint64_t uid, const char *name);

struct snapshot_entry {
    uint64_t kind, id, birth;
};

struct snapshot_field {
    uint64_t field;
    enum { HOLDS_NUMBER = 1, HOLDS_TEXT = 2, HOLDS_NOTHING = 3 } type;
    uint64_t number; /* or the text's length */
    const char *text;
};

/* Each returns false at the end, or with `damaged` set. All of an entry's fields must be taken. */
bool snapshot_next_entry(struct bytes *bytes, struct snapshot_entry *entry);
bool snapshot_next_field(struct bytes *bytes, struct snapshot_field *field);
