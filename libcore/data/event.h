#pragma once

/* What a source delivers: one stream in time order, in which loss and the end are events too. */

#include "libcore/base/error.h"
#include "libcore/base/histogram.h"
#include "libcore/data/process.h"
#include "libcore/data/stack.h"
#include "libcore/data/syscall.h"

/* A file that a call named, or whose descriptor it was given. */
struct call_path {
    const char *text; /* absolute, or like "pipe:[7]"; NULL if there is none or it is unknown */
    bool cut;         /* too long to be had whole: it starts with "..." */
    bool deleted;
};

/* A system call that has returned. The event's time is its start. */
struct call {
    const char *process_name;
    struct syscall_id id;
    uint64_t arguments[SYSCALL_ARGUMENTS];
    int64_t result;
    int64_t elapsed_ns; /* -1 if its start was not seen; the event's time is then its end */
    bool waited;        /* the thread gave up the CPU of its own accord */
    struct call_path paths[2];
};

/* The calls of one kind that have returned so far. */
struct call_totals {
    struct syscall_id id;
    uint64_t count, errors, cpu_ns, wait_ns, max_ns;
    struct histogram latency;
};

/* What a thread is doing now. */
struct thread_call {
    pid_t pid, tid;
    char name[TASK_NAME_SIZE];
    bool in_call;
    struct syscall_id id;
    int64_t elapsed_ns; /* in this call; -1 if it began before we came */
    uint64_t calls;
};

/* Totals since the start. One call may have several entries, which add up. */
struct call_census {
    const struct call_totals *totals;
    const struct thread_call *threads;
    size_t total_count, thread_count;
};

/* The thread was found with this stack at `weight` ticks of the sampling clock. */
struct sample {
    const struct frame *frames; /* innermost first */
    size_t depth;
    uint64_t weight;
    bool running;
};

enum event_kind {
    EVENT_READY, /* the source is attached: nothing after this is missed unsaid */
    EVENT_CALL,
    EVENT_CENSUS,
    EVENT_MODULE,
    EVENT_THREAD, /* a thread is called `text` from now on */
    EVENT_SAMPLE,
    EVENT_TICKS,     /* the sampling clock has ticked `count` more times */
    EVENT_LOST,      /* `count` events are missing here */
    EVENT_NOTICE,    /* `text` is something that the user should know */
    EVENT_CAUGHT_UP, /* all that has happened was delivered: time to flush or redraw */
    EVENT_END,       /* the last event; `error` is NULL unless the source failed */
};

/* What an event points to is borrowed for the length of the sink's call. */
struct event {
    enum event_kind kind;
    int64_t time_ns; /* since 1970 */
    pid_t pid, tid;
    union {
        const struct call *call;
        const struct call_census *census;
        const struct module *module;
        const struct error *error;
        const char *text;
        struct sample sample;
        uint64_t count;
    };
};

struct event_sink {
    void (*take)(void *context, const struct event *event);
    void *context;
};

static inline void event_send(struct event_sink sink, struct event event)
{
    sink.take(sink.context, &event);
}
