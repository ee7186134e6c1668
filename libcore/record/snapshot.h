#pragma once

/*
 * The machine at one instant, as what has changed since the one before. The scanner writes these
 * bytes, and the live view, the history and a recording all go through them, so a replay equals the
 * live run. The numbers below are part of the recording format, auscult(5): add, but never
 * renumber.
 */

#include "libcore/base/varint.h"

enum entry_kind {
    ENTRY_SYSTEM = 1, /* first, if it is there. A snapshot without one only touches up the last */
    ENTRY_CPU,        /* each that is online, in order */
    ENTRY_PROCESS,
    ENTRY_THREAD,
    ENTRY_PROCESS_GONE,
    ENTRY_THREAD_GONE,
    ENTRY_USER,
    ENTRY_TASK_COUNTS, /* the whole machine's counts, where only some of its tasks are there */
};

enum system_field {
    SYSTEM_TIME_NS,   /* since 1970 */
    SYSTEM_UPTIME_NS, /* the clock of all rates */
    SYSTEM_TICK_NS,
    SYSTEM_PRIMING, /* 1: only there for the next to have rates */
    SYSTEM_PARTIAL, /* a bit for each enum partiality */
    SYSTEM_LOAD_1,  /* in hundredths */
    SYSTEM_LOAD_5,
    SYSTEM_LOAD_15,
    SYSTEM_RUNNABLE_THREADS, /* left out if the kernel counts threads that are not listed */
    SYSTEM_FORKS,
    SYSTEM_MEMORY_TOTAL, /* all sizes are bytes */
    SYSTEM_MEMORY_ACTIVE,
    SYSTEM_MEMORY_INACTIVE,
    SYSTEM_MEMORY_CACHE,
    SYSTEM_MEMORY_FREE,
    SYSTEM_MEMORY_AVAILABLE,
    SYSTEM_MEMORY_COMMITTED,
    SYSTEM_SWAP_TOTAL,
    SYSTEM_SWAP_FREE,
    SYSTEM_PAGED_IN,
    SYSTEM_PAGED_OUT,
    SYSTEM_SWAPPED_IN,
    SYSTEM_SWAPPED_OUT,
    SYSTEM_OOM_KILLS,
    SYSTEM_DISK_READ,
    SYSTEM_DISK_WRITTEN,
    SYSTEM_NETWORK_IN,
    SYSTEM_NETWORK_OUT,
    SYSTEM_PRESSURE_CPU, /* in hundredths of a percent */
    SYSTEM_PRESSURE_MEMORY,
    SYSTEM_PRESSURE_IO,
    SYSTEM_CGROUP_CPU_LIMIT, /* in millionths of a CPU */
    SYSTEM_CGROUP_CPU_NS,
    SYSTEM_CGROUP_PERIODS,
    SYSTEM_CGROUP_THROTTLED_PERIODS,
    SYSTEM_CGROUP_MEMORY_LIMIT,
    SYSTEM_CGROUP_MEMORY,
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

enum cpu_field { CPU_USER, CPU_SYSTEM, CPU_IDLE, CPU_IOWAIT, CPU_STEAL, CPU_FIELDS }; /* ticks */

enum task_field {
    TASK_CPU_NS,
    TASK_MINOR_FAULTS,
    TASK_MAJOR_FAULTS,
    TASK_SWITCHES,
    TASK_RUN_DELAY_NS,
    TASK_READ_BYTES,
    TASK_WRITTEN_BYTES,
    TASK_COUNTERS,             /* those above only ever go up */
    TASK_PPID = TASK_COUNTERS, /* of a thread, its process */
    TASK_UID,
    TASK_STATE,
    TASK_IS_KERNEL,
    TASK_PRIORITY, /* plus PRIORITY_BIAS, as is the next */
    TASK_NICE,
    TASK_LAST_CPU,
    TASK_THREADS,
    TASK_VIRTUAL_BYTES,
    TASK_RESIDENT_BYTES,
    TASK_SHARED_BYTES,
    TASK_SWAPPED_BYTES,
    TASK_PSS_BYTES,
    TASK_REGIONS,
    TASK_DESCRIPTORS,
    TASK_DISK_SLEEPERS, /* threads in state D */
    TASK_STUCK_THREADS,
    TASK_STUCK_KIND,      /* an enum wait_kind */
    TASK_STUCK_SINCE_NS,  /* by SYSTEM_UPTIME_NS */
    TASK_RUNNING_THREADS, /* of a process with several, if there is no SYSTEM_RUNNABLE_THREADS */
    TASK_WAIT_UNKNOWN,    /* 1 if a thread's wait may be one that makes it stuck; else absent */
    /* When a count last took in bytes that may be a child's, by SYSTEM_UPTIME_NS. */
    TASK_READ_UNCERTAIN_NS,
    TASK_WRITTEN_UNCERTAIN_NS,
    TASK_FIELDS,

    TASK_NAME = 48, /* texts */
    TASK_COMMAND,
    TASK_CGROUP,
    TASK_WAIT_CHANNEL,
    TASK_TEXTS_END,

    TASK_AT_LAUNCH = 128, /* plus a counter; this and the rest only in a keyframe */
    TASK_GROWTH = 192,
    TASK_GREW_NS,
};

enum { PRIORITY_BIAS = 128, USER_NAME = 0 };

/* An entry is begun, given its fields, and ended. `birth` is a task's start in ticks, else 0. */
void snapshot_begin(struct buffer *out, enum entry_kind kind, uint64_t id, uint64_t birth);
void snapshot_number(struct buffer *out, unsigned field, uint64_t number);
void snapshot_text(struct buffer *out, unsigned field, const char *text);
void snapshot_unknown(struct buffer *out, unsigned field);
void snapshot_end(struct buffer *out);

struct snapshot_entry {
    uint64_t kind, id, birth;
};

struct snapshot_field {
    uint64_t field;
    enum { HOLDS_NUMBER = 1, HOLDS_TEXT, HOLDS_NOTHING } type;
    uint64_t number; /* or the text's length */
    const char *text;
};

/* Each returns false at the end, or with `damaged` set. All of an entry's fields must be taken. */
bool snapshot_next_entry(struct bytes *bytes, struct snapshot_entry *entry);
bool snapshot_next_field(struct bytes *bytes, struct snapshot_field *field);
