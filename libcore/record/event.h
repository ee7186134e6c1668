#pragma once

/*
 * Events: everything that a source delivers, as one stream in time order. Loss and the end of the
 * stream are events too.
 *
 * An event is a kind and a payload. event_records.c declares the payload of each kind once. From
 * that follow its copy for another thread, and its record for another process or a recording.
 */

#include "libcore/base/buffer.h"
#include "libcore/base/error.h"
#include "libcore/record/counter.h"
#include "libcore/record/file_call.h"
#include "libcore/record/heap_site.h"
#include "libcore/record/stack.h"
#include "libcore/record/syscall_totals.h"
#include "libcore/record/timed_sample.h"
#include "libcore/record/trace_record.h"

/* The numbers are part of the recording format. */
enum stream_type {
    STREAM_FILE_CALLS = 1 << 0,    /* EVENT_CALL */
    STREAM_CALL_TOTALS = 1 << 1,   /* EVENT_TOTALS, each interval and at the end */
    STREAM_STACKS = 1 << 2,        /* EVENT_SAMPLE for each interval, with modules and threads */
    STREAM_ALLOCATIONS = 1 << 3,   /* EVENT_SITE for each change, with locations and stacks */
    STREAM_TIMED_SAMPLES = 1 << 4, /* what a stack interner makes of STREAM_STACKS */
    STREAM_COUNTS = 1 << 5,        /* EVENT_READING for each counter, at the end */
    STREAM_TRACE = 1 << 6,         /* EVENT_TRACE_RECORDS, with a sample for each stack */
    STREAM_HITS = 1 << 7,          /* EVENT_HITS, with a sample for each stack */
    /* EVENT_SNAPSHOT. A recording of these has no EVENT_READY, so this number is in no file. */
    STREAM_SNAPSHOTS = 1 << 30,
};

/* What a stream is about. A live source leaves this to its session. */
struct stream_label {
    uint64_t stream_type;
    const char *source, *targets; /* for people */
};

/* Entries as snapshot.h encodes them. */
struct snapshot {
    const char *bytes;
    size_t size;
};

/* A mutex, or a lock of a language runtime, that a thread or a task waits for. */
struct lock_wait {
    uint64_t address; /* 0 if there is none */
    pid_t owner;      /* as the wait began; 0 if unknown */
    bool is_owner_inferred, is_of_runtime;
};

/* The thread was found with this stack at `weight` ticks of the sampling clock, the last of them at
 * the event's time; or else the stack stands for that many of a counter's events. */
struct sample {
    const struct frame *frames; /* innermost first */
    size_t depth;
    uint64_t weight;
    bool running;
    enum gil_state gil;
    struct lock_wait lock;
    uint64_t count;      /* of blocks, where the weight is their bytes */
    unsigned cpu;        /* its number plus 1, or 0 if unknown */
    uint32_t task_count; /* where the tid is negative: the equal tasks that it stands for */
};

/* A location with its names. Each text may be NULL. */
struct named_location {
    const char *function, *short_name, *module, *file;
    int64_t line, offset, load_address; /* the offset is the function's */
    int64_t outer;                      /* the location where it was inlined, or -1 */
    bool is_inlined;

    /* The rest is only in prof's recordings. */
    const char *build_id;
    bool is_kernel, is_guessed;
    int64_t address;      /* as a frame's offset */
    int64_t pseudo_frame; /* an enum pseudo_frame plus 1, if it is one */
    int64_t replaces;     /* the number plus 1 of a location that is to have these names instead */
    bool is_runtime;      /* its function is a language runtime's */
    bool is_interpreter;  /* as in a frame */
};

/* A stack as the numbers of earlier EVENT_LOCATIONs. */
struct named_stack {
    const int64_t *locations; /* innermost first */
    size_t depth;
};

/* The comments name the member of struct event that has the payload. */
enum event_kind {
    /* These can be recorded, and the number is that of the record in auscult(5). */
    EVENT_SNAPSHOT = 2,  /* `snapshot` */
    EVENT_READY = 3,     /* `label`. The source is attached, and will report whatever it misses */
    EVENT_CALL = 4,      /* `call` */
    EVENT_TOTALS = 5,    /* `syscall_totals` */
    EVENT_LOST = 6,      /* `count` events are missing here */
    EVENT_NOTICE = 7,    /* `text` is something that the user should know */
    EVENT_CAUGHT_UP = 8, /* all that has happened was delivered: time to flush or redraw */
    EVENT_END = 9,       /* the last event; `error` is NULL unless the source failed */
    EVENT_LOCATION = 10, /* `location`; they are numbered from 0 */
    EVENT_STACK = 11,    /* `stack`; they are numbered from 0 */
    EVENT_SITE = 12,     /* `site` */
    EVENT_SETUP = 13,    /* `setup` */
    EVENT_NUMBERED_THREAD = 14, /* `thread` */
    EVENT_TIMED_SAMPLE = 15,    /* `timed` */
    EVENT_CODE = 16,            /* `code` */
    EVENT_TICKS = 17,           /* the sampling clock has ticked `count` more times */
    EVENT_RESUMED = 18,         /* sampling was paused since the last ticks, and now goes on */
    EVENT_TRACE_RECORDS = 19,   /* `trace_records` */

    /* These never leave the process, and their numbers do not matter. */
    EVENT_MODULE = 32,      /* `module` */
    EVENT_LABEL,            /* `text` is the next label, counting from 0 */
    EVENT_RUNTIME_LOCATION, /* `location` is the next of a language runtime, counting from 0 */
    EVENT_JIT_MAP,          /* `fd` names the code that `pid` has without a file */
    EVENT_PROCESS_INFO,     /* `info` */
    EVENT_THREAD,           /* a thread is called `text` from now on */
    EVENT_MAIN_THREAD, /* its runtime calls the main thread `text`; the process keeps its name */
    EVENT_EXIT,        /* the thread has ended; or with a `tid` of 0, the process's program has */
    EVENT_SAMPLE,      /* `sample` */
    EVENT_READING,     /* `reading` */
    EVENT_HITS,        /* `hits` has whole struct hits, and the offset to add to their times */
    EVENT_COST,        /* probes add `count` nanoseconds to each call */
    EVENT_KINDS,
};

/* What an event points to is borrowed for the length of the sink's call. */
struct event {
    enum event_kind kind;
    int64_t time_ns; /* since 1970 */
    pid_t pid, tid;
    union {
        struct stream_label label;
        const void
            *payload; /* any of the pointers to a structure, for code that serves all kinds */
        struct snapshot snapshot;
        const struct file_call *call;
        const struct syscall_totals *syscall_totals;
        const struct module *module;
        const struct error *error;
        const struct process_info *info;
        int fd;
        const char *text;
        struct sample sample;
        const struct named_location *location;
        struct named_stack stack;
        const struct heap_site *site;
        const struct sampling_setup *setup;
        const struct numbered_thread *thread;
        const struct timed_sample *timed;
        const struct function_code *code;
        const struct counter_reading *reading;
        struct trace_block trace_records, hits;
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

/* Sends EVENT_NOTICE, with a text as for printf(). */
#define event_notify(sink, ...)                                                                    \
    do {                                                                                           \
        AUTO_BUFFER struct buffer notice_ = {0};                                                   \
        event_send(sink, (struct event){.kind = EVENT_NOTICE,                                      \
                                        .text = buffer_format(&notice_, __VA_ARGS__)});            \
    } while (0)
