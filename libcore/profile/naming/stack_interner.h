#pragma once

/*
 * Gives each thread, frame and stack a permanent id, so that a recording can be read without the
 * program's files. It turns the events of STREAM_STACKS into those of STREAM_TIMED_SAMPLES.
 */

#include "libcore/symbol/symbolizer.h"

struct stack_interner;

/* The caller passes the events to the symbolizer, which has to outlive the interner. */
struct stack_interner *stack_interner_new(struct symbolizer *symbolizer, struct event_sink sink);
void stack_interner_free(struct stack_interner *interner);

/* Takes threads, exits and samples. Trace records, ticks, losses and the like pass through. */
void stack_interner_take(struct stack_interner *interner, const struct event *event);
/* Sends the names that JIT compilers gave late, and the code of the hot functions. */
void stack_interner_finish(struct stack_interner *interner);
