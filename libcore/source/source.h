#pragma once

/* A source turns what the kernel offers into events. Those of one subject are interchangeable. */

#include "libcore/base/loop.h"
#include "libcore/collect/target.h"
#include "libcore/data/event.h"

enum subject {
    SUBJECT_FILE_CALLS = 1 << 0,  /* EVENT_CALL */
    SUBJECT_CALL_TOTALS = 1 << 1, /* EVENT_CENSUS, each interval and at the end */
    SUBJECT_STACKS = 1 << 2,      /* EVENT_SAMPLE for each interval, with modules and threads */
};

struct source_request {
    enum subject subject;
    const char *source_name; /* NULL for the best that there is */
    int64_t interval_ns;
    int64_t duration_ns; /* from EVENT_READY; 0 for no limit */
};

struct source {
    const struct source_kind *kind;
};

struct source_kind {
    const char *name;
    unsigned subjects;
    /* Events come later, from the loop: first EVENT_READY, or EVENT_END with an error. */
    struct source *(*open)(struct loop *loop, const struct source_request *request,
                           const struct target_list *targets, struct event_sink sink,
                           struct error *error);
    /* Asks for what is still to come and then EVENT_END, which follows within about a second. */
    void (*finish)(struct source *source);
    /* Not from within the sink. */
    void (*close)(struct source *source);
};

extern const struct source_kind bpf_source, perf_source;
