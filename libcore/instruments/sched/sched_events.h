#pragma once

/* Enables systrace's tracepoints in tracefs, and reads their records as one queue in time order. */

#include "libcore/linux/syscall.h"
#include "libcore/linux/tracefs/queue.h"
#include "libcore/record/trace_record.h"

/* What each has in its values and texts. Tasks have their ids in the first PID namespace. */
enum tracepoint_kind {
    TP_SWITCH,   /* the task that goes, its state, the one that comes; both names */
    TP_WAKE,     /* the task; its name */
    TP_NEW_TASK, /* the new task, the flags of clone; its name */
    TP_RENAME,   /* the task, or 0 for this one; its name */
    TP_EXEC,     /* the task's former id */
    TP_ENTER,    /* number, arguments */
    TP_EXIT,     /* number, result */
    TP_REMAP,    /* mremap's old address and new size, if calls are not traced */
    TP_REMAPPED, /* its result */
    TP_FAULT,    /* address, x86's error code */
    TP_IRQ,      /* its name */
    TP_SOFTIRQ,  /* its number */
    TP_IRQ_END,
    TP_SOFTIRQ_END,
    TP_DISK,     /* device, sector, sectors; the letters of blktrace */
    TP_DISK_END, /* device, sector, sectors, the negated errno; a text if it is a bio's */
    TP_LOCK,     /* address, flags */
    TP_LOCK_END, /* address */
    TP_KINDS,
};

struct sched_event {
    enum tracepoint_kind kind;
    enum waker_kind context;
    int64_t time_ns;
    uint32_t cpu;
    int32_t task; /* the one that had the CPU; 0 is the idle task */
    uint64_t values[1 + SYSCALL_ARGUMENTS];
    struct trace_text texts[2];
};

struct trace_buffer {
    struct tracefs_instance instance;
    struct trace_ring ring;
};

struct sched_events {
    /* A disk request may complete while any task runs, so that needs an instance with no filter. */
    struct trace_buffer buffers[2];
    size_t buffer_count;
    struct trace_queue queue;
    VEC(struct event_layout) layouts;
    uint8_t layout_of[UINT16_MAX + 1]; /* by event id, from 1 */
    unsigned topics;                   /* those that this kernel has */
};

/* Call sched_events_close() even if this fails. */
bool sched_events_open(struct sched_events *events, unsigned topics, bool is_filtered,
                       struct error *error);
void sched_events_close(struct sched_events *events);

/* `ids` is a list with blanks between, and not empty. What those tasks start is followed too. */
bool sched_events_follow(const struct sched_events *events, const char *ids, struct error *error);
/* With a filter, follow some task first: an empty filter passes every task. */
bool sched_events_enable(struct sched_events *events, struct error *error);
/* Starts or stops recording. */
void sched_events_switch(const struct sched_events *events, bool is_on);

struct ring_progress sched_events_read(struct sched_events *events);
uint64_t sched_events_overruns(const struct sched_events *events);
/* False for a record of another event. */
bool sched_events_decode(const struct sched_events *events, const struct trace_data *data,
                         struct sched_event *event);

/* The id of an event like "sched/sched_switch", or 0. */
unsigned sched_events_id(const struct sched_events *events, const char *event);
/* Appends "name(argument,...)", and returns how many arguments that has. */
unsigned sched_events_describe_call(const struct sched_events *events, struct syscall_id id,
                                    struct buffer *out);
/* Lines of "ID NAME", for the tasks that have had a record lately. */
bool sched_events_read_names(const struct sched_events *events, struct buffer *text);
