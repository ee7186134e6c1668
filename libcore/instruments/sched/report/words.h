#pragma once

/* Words that the tables of a trace share. */

#include "libcore/instruments/sched/report/incidents.h"

/* By enum ending; NULL for ENDINGS, which is unknown. */
extern const char *const ending_names[];

/* "woken by ...", for a stretch that ends or begins so. */
void waker_describe(struct buffer *out, const struct chronicle *chronicle,
                    const struct incident *stretch);
/* Its address or number, after a blank. */
void lock_describe(struct buffer *out, const struct incident *wait);
