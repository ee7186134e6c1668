#pragma once

/* Watches the calls that have not returned: which they are, on what, and for how long. */

#include "libcore/instruments/files/public.h"
#include "libcore/instruments/syscalls/tracer.h"
#include "libcore/linux/proc/task_files.h"
#include "libcore/process/call_paths.h"

struct lookout {
    struct tracer *tracer;
    struct end_finder *ends;
    struct task_reader reader;
    raw_thread_list threads;
    struct map sightings; /* by tid, of the threads that were in a call at the last look */
    struct call_paths paths;
    struct registers registers;
    struct buffer stack;
    VEC(struct thread_call) calls;
};

/* Takes a first look, from which the calls that are already under way are timed. */
void lookout_init(struct lookout *lookout, struct tracer *tracer, struct end_finder *ends);
/* Sends each wanted call that has lasted a second, once, to the tracer's sink. */
void lookout_report_blocked(struct lookout *lookout);
/* Fills `calls`, which are valid until the next look. */
void lookout_describe_threads(struct lookout *lookout, struct usage_sums *sums);
