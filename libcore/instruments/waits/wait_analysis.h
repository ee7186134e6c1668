#pragma once

/* Finds out why processes are stuck: from /proc alone, so that asking cannot make it worse. */

#include "libcore/base/error.h"
#include "libcore/base/job.h"
#include "libcore/instruments/waits/model/wait_graph.h"

struct wait_analysis {
    struct error error; /* if it has a kind, the graph says nothing */
    int64_t time_ns;
    struct process_label target; /* with pid 0 for the whole machine */
    struct wait_graph graph;
    VEC(const char *) notices; /* on runtimes that could not be read; the graph has the texts */
    bool lacks_stacks;         /* the kernel's stacks need root */
    bool lacks_details;        /* some processes are not ours to look into */
    bool lacks_helper;
};

void wait_analysis_free(void *analysis);

/*
 * Each job_ask(), with no request, brings one wait analysis: of one process, or of all if the pid
 * is 0. It takes two looks, a moment apart.
 */
struct job *wait_analyzer_start(struct loop *loop, const struct process_label *target,
                                void (*receive)(void *owner, void *analysis), void *owner);
