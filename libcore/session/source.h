#pragma once

/*
 * The interface of a source, which turns what the kernel offers into events. Sources of one stream
 * type are interchangeable.
 */

#include "libcore/base/loop.h"
#include "libcore/process/scope.h"
#include "libcore/process/target.h"
#include "libcore/record/event.h"
#include "libcore/session/call_filter.h"
#include "libcore/session/probe_options.h"

struct stack_options {
    bool on_cpu; /* only the time on a CPU counts */
    bool once;   /* one sample of each thread, and then the end */
    bool children, omits_kernel;
    bool is_timed; /* each sample is kept, so that no thread is pooled and ticks need not count */
    bool starts_paused;
    const struct counter *counter; /* with `on_cpu`: what to sample by, if not the time */
    uint64_t period;               /* of that; 0 for about 1,000 samples a second */
    /* Optional, with `once`: set before EVENT_END. It must outlive a worker that hangs. */
    struct lock_verdict *verdict;
};

struct sched_options {
    unsigned topics, stack_sites; /* the second has a bit for each */
    int64_t delay_ns, limit_ns;   /* the limit counts from the end of the delay; 0 for none */
    bool has_rounds;              /* what comes between two EVENT_TICKS has to stand alone */
    /* The trace ends soon after a call or a scheduling delay that lasts so long, unless it is 0. */
    int64_t call_trigger_ns, latency_trigger_ns;
    char trigger_call[32]; /* or empty for any that is no idle wait */
    /* Files whose signposts are to be armed before they are loaded. */
    const char *const *files;
    size_t file_count, named_file_count; /* those after the named ones need not have any */
};

/* What it points to has to outlive the source. */
struct source_request {
    enum stream_type stream_type;
    const struct source_kind *source; /* the best one; a tool links only those that it names */
    const char *source_name;          /* NULL for the best that there is */
    const char *replay_path;          /* a recording to read, in place of any source */
    /* Optional: gets the pieces of such a file that is no recording, with the sink's context. */
    bool (*take_text)(void *context, const char *bytes, size_t size, struct error *error);
    int64_t interval_ns;
    int64_t duration_ns; /* from EVENT_READY; 0 for no limit */

    struct scope scope;

    /* For system calls. */
    struct call_filter filter;
    bool stacks;

    struct stack_options options;
    struct sched_options sched;
    struct probe_options probes;
    const struct scan_source_options *scan;
    unsigned counted; /* a bit for each of the counters; 0 for those that can be had */
};

struct source {
    const struct source_kind *kind;
};

struct source_kind {
    const char *name;
    const char *cost; /* its drawbacks, for a user who gets it as a fallback */
    /* If set, how it can disturb a running process. It is then used only with --source. */
    const char *harm;
    const struct source_kind *fallback; /* the next best for the same streams, or NULL */
    /*
     * Events come later, from the loop: first EVENT_READY, or EVENT_END with an error. After
     * ERROR_DENIED or ERROR_FAILED, there or here, the next source is worth trying.
     */
    struct source *(*open)(const struct source_kind *kind, struct loop *loop,
                           const struct source_request *request, const struct target_list *targets,
                           struct event_sink sink, struct error *error);
    /* Asks for what is still to come and then EVENT_END, which follows within about a second.
     * Every source that a session can choose has this. */
    void (*finish)(struct source *source);
    /* Not from within the sink. */
    void (*close)(struct source *source);
    /* Optional. While it is paused it costs the targets nothing. */
    void (*pause)(struct source *source, bool pauses);
};
