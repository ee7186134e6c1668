#pragma once

/* Reads the tracepoints of a set of tasks' system calls into one queue, in order of time. */

#include "libcore/base/map.h"
#include "libcore/instruments/syscalls/tracer.h"
#include "libcore/linux/tracefs/ring.h"

/* The comments list the `values` of each kind, and after a semicolon its `texts`. */
enum call_event_kind {
    CALL_EVENT_ENTER,  /* number, arguments */
    CALL_EVENT_NAMES,  /* the names of its operands, just before or after the entry */
    CALL_EVENT_EXIT,   /* number, result */
    CALL_EVENT_SWITCH, /* the task that leaves, its state, the task that arrives */
    CALL_EVENT_BIRTH,  /* the new task, the flags of clone */
    CALL_EVENT_RENAME, /* the task, or 0 for this one; its name */
    CALL_EVENT_EXEC,   /* the task's former id; its program */
    CALL_EVENT_DEATH,
    CALL_EVENT_FAULT,
    CALL_EVENT_DISK, /* device, sector, sectors; the letters of blktrace */
};

struct call_event {
    int64_t time_ns;
    uint32_t order;
    int32_t task;
    enum call_event_kind kind;
    bool cut[SYSCALL_OPERANDS];
    uint64_t values[1 + SYSCALL_ARGUMENTS];
    char *texts[SYSCALL_OPERANDS]; /* owned, unless taken and set to NULL; NULL if unknown */
};

struct call_events {
    struct tracefs_instance instance;
    struct trace_ring ring;
    struct map layouts; /* by event id */
    VEC(struct call_event) queue;
    uint32_t order;
    int64_t gap_until_ns;
    bool is_recording, has_faults;
    bool mangles_names; /* they end after 165 bytes, and have dots for control characters */
};

/* Close the ring and the instance even if this fails. The memory goes with the process. */
bool call_events_open(struct call_events *events, struct error *error);
/* `ids` is a list with blanks between. What those tasks start is followed too. */
bool call_events_follow(struct call_events *events, const struct trace_plan *plan, const char *ids,
                        struct error *error);

/* Appends what has come to the queue, which may move. */
struct ring_progress call_events_read(struct call_events *events);
void call_events_sort(struct call_events *events);
/* Removes the first `count` events from the queue. */
void call_events_consume(struct call_events *events, size_t count);
