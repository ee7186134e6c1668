#pragma once

/*
 * Turns the events of STREAM_STACKS, which lean on open files and on ids that are reused, into
 * those of STREAM_TIMED_SAMPLES, which stand alone.
 */

#include "libcore/symbol/symbolizer.h"

struct stack_interner;

/* The symbolizer is for the caller to feed, and has to outlive it. */
struct stack_interner *stack_interner_new(struct symbolizer *symbolizer, struct event_sink sink);
void stack_interner_free(struct stack_interner *interner);

/* Takes threads, exits and samples. Trace records, ticks, losses and the like pass through. */
void stack_interner_take(struct stack_interner *interner, const struct event *event);
/* Sends the names that JIT compilers gave late, and the code of the hot functions. */
void stack_interner_finish(struct stack_interner *interner);
