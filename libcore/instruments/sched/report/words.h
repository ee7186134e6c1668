#pragma once

/* Words that the tables of a trace share. */

#include "libcore/instruments/sched/report/slices.h"

/* By enum ending; NULL for ENDINGS, which is unknown. */
extern const char *const ending_names[];

/* "woken by ...", for a state interval that ends or begins so. */
void waker_describe(struct buffer *out, const struct trace_index *trace,
                    const struct slice *state_interval);
/* Its address or number, after a blank. */
void lock_describe(struct buffer *out, const struct slice *wait);
