#pragma once

/*
 * A job does work on request, on a thread of its own, and gives one result for each request. If no
 * thread can be started, the work is done on the loop's thread.
 */

#include "libcore/base/loop.h"

struct job;

struct job_kind {
    /* The request is borrowed. */
    void *(*perform)(void *state, const void *request);
    void (*free_state)(void *state);
    void (*free_result)(void *result);
};

/* Takes over `state`. `receive` runs on the loop's thread, and takes over each result. */
struct job *job_start(struct loop *loop, const struct job_kind *kind, void *state,
                      void (*receive)(void *owner, void *result), void *owner);
/* Copies the request. It replaces an earlier one that has not been begun. */
void job_ask(struct job *job, const void *request, size_t size);
/* Asks with no request after a pause, as a view does once it has a result. */
void job_ask_after(struct job *job, int64_t delay_ns);
/* Work in progress is abandoned. Not from within `receive`. */
void job_stop(struct job *job);
