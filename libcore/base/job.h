#pragma once

/*
 * Work that is done on request, away from the loop's thread, and gives one result each time. Where
 * no thread can be started it is done on the loop's after all: slower, but not lost.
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
/* Work in progress is abandoned. Not from within `receive`. */
void job_stop(struct job *job);
