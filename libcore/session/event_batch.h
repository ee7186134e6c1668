#pragma once

/*
 * Events with copies of all that they point to, so that they can pass from one thread to another.
 */

#include "libcore/base/vec.h"
#include "libcore/record/event.h"

struct event_batch {
    VEC(struct event) events;
};

/* Calls and sets of totals are not supported: they travel as records. */
void event_batch_add(struct event_batch *batch, const struct event *event);
/* Frees a batch that is on the heap. */
void event_batch_free(void *batch);
