#pragma once

/* Finds the probes that descriptors name, and the sites at which to attach them. */

#include "libcore/base/job.h"
#include "libcore/instruments/probe/descriptor.h"
#include "libcore/process/lookup.h"

/* Tracepoints and kprobes have a lower limit: each needs a perf event, which is slow to remove. */
enum { MAX_PROBES = 5000, MAX_KERNEL_PROBES = 250, MAX_SITES = 60000 };

struct catalog_request {
    VEC(struct descriptor) descriptors;
    struct process_labels processes;
    char *program;    /* of a command that is yet to run, or NULL */
    bool is_listing;  /* there is then no limit, and no site */
    bool needs_types; /* of system calls' arguments */
    bool calibrates, attaches_everywhere;
};

void catalog_request_free(struct catalog_request *request);

struct catalog {
    struct probe_set set;
    struct error error; /* of no kind if all is well */
};

void catalog_free(void *catalog);

/*
 * Takes over what the request has. Each result is a struct catalog. The first has the probes. A
 * second has only the omissions for their inlined calls, which take much longer to find.
 */
struct job *catalog_start(struct loop *loop, struct catalog_request *request,
                          void (*receive)(void *owner, void *catalog), void *owner);

/* An empty function of ours that is probed to measure the cost of a probe. */
void catalog_calibration_call(void);
