#pragma once

/* A list of events that owns all that they point to, so that it can be kept or change threads. */

#include "libcore/record/event_records.h"

/* A zeroed one is empty. */
struct event_batch {
    VEC(struct event) events;
    struct copy_store store;
};

/* It can serve as a sink. */
void event_batch_add(void *batch, const struct event *event);
void event_batch_send(const struct event_batch *batch, struct event_sink sink);
/* Leaves it empty. */
void event_batch_free(struct event_batch *batch);
/* Frees one that is on the heap, or NULL. */
void event_batch_destroy(void *batch);
