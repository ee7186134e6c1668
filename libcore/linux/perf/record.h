#pragma once

/* The records that sampling perf events write. */

#include <linux/perf_event.h>

#include "libcore/linux/perf/ring.h"
#include "libcore/linux/proc/region.h"
#include "libcore/linux/proc/remote_memory.h"

enum perf_record_kind {
    PERF_SAMPLED,
    PERF_SWITCHED_IN,
    PERF_PREEMPTED,
    PERF_BLOCKED,
    PERF_STARTED,
    PERF_EXITED,
    PERF_RENAMED,
    PERF_EXECUTED,
    PERF_MAPPED,
    PERF_DROPPED,
    PERF_THROTTLED,
    PERF_COPIED, /* is not delivered, but becomes the `heap_copies` of the sample that follows */
};

/* What it points to is valid during the callback. */
struct perf_record {
    enum perf_record_kind kind;
    int64_t time_ns; /* by clock_now_ns() */
    unsigned cpu;
    pid_t pid, tid; /* 0 for a task that has no id in our PID namespace */
    uint64_t event_id;
    unsigned tag; /* of the event that a sample is from; 0 for the counter */
    union {
        struct {
            uint64_t period;            /* how many events the sample stands for */
            struct registers registers; /* without an ABI if the thread has no user side */
            struct memory_copy stack;
            const uint64_t *kernel_stack; /* innermost first */
            size_t kernel_depth;
            struct memory_copies heap_copies;
        };
        struct {
            pid_t parent_pid, parent_tid; /* started */
        };
        const char *name;     /* renamed or executed */
        struct region region; /* mapped */
        uint64_t dropped;
        const struct copy_piece *piece; /* copied */
    };
};

/* What the samples of every event in a ring start with. */
#define PERF_RECORD_IDENTITY (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID)
/* What the decoder expects of `sample_type`; and PERF_SAMPLE_PERIOD if there is a frequency. */
#define PERF_RECORD_CONTENTS                                                                       \
    (PERF_RECORD_IDENTITY | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

/* The size of a ring's oldest record, without a sample's unused room for its stack and last word.
 */
size_t perf_record_used_size(const struct perf_ring *ring, bool has_period);
/* Whether the ring has a record of that thread and kind after `sample`, or may have lost one. */
bool perf_record_follows(struct perf_ring ring, const struct perf_record *sample,
                         enum perf_record_kind kind);
/* How far into a record its time is. */
size_t perf_record_time_offset(const struct perf_event_header *header);
/*
 * Sets all but the time and the CPU. False for a record that is of no use. `path` is room for one.
 */
bool perf_record_decode(const struct perf_event_header *header,
                        const struct perf_event_attr *attributes, struct perf_record *record,
                        char *path);
