#pragma once

/*
 * Turns the events of STREAM_STACKS, which lean on open files and on ids that are reused, into
 * those of STREAM_TIMED_SAMPLES, which stand alone.
 */

#include "libcore/symbol/symbolizer.h"

struct scribe;

/* The symbolizer is for the caller to feed, and has to outlive it. */
struct scribe *scribe_new(struct symbolizer *symbolizer, struct event_sink sink);
void scribe_free(struct scribe *scribe);

/* Takes threads, exits and samples. Moments, ticks, losses and the like pass through. */
void scribe_take(struct scribe *scribe, const struct event *event);
/* Sends the names that JIT compilers gave late, and the code of the hot functions. */
void scribe_finish(struct scribe *scribe);
