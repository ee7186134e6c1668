#pragma once

/* Watches the calls that have not returned: which they are, on what, and for how long. */

#include "libcore/instruments/files/public.h"
#include "libcore/instruments/syscalls/tracer.h"
#include "libcore/linux/proc/task_files.h"
#include "libcore/process/call_paths.h"

struct pending_calls {
    struct tracer *tracer;
    struct peer_resolver *ends;
    struct task_reader reader;
    raw_thread_list threads;
    struct map seen_calls; /* by tid, of the threads that were in a call at the last scan */
    struct call_paths paths;
    struct registers registers;
    struct buffer stack;
    VEC(struct thread_call) calls;
};

/* Makes a first scan, from which the calls that are already under way are timed. */
void pending_calls_init(struct pending_calls *pending, struct tracer *tracer,
                        struct peer_resolver *ends);
/* Sends each wanted call that has lasted a second, once, to the tracer's sink. */
void pending_calls_report_blocked(struct pending_calls *pending);
/* Fills `calls`, which are valid until the next scan. */
void pending_calls_describe_threads(struct pending_calls *pending, struct usage_sums *sums);
