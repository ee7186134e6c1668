#pragma once

/* A flight recorder: it keeps the last seconds of a stream of stacks or trace records. */

#include "libcore/base/map.h"
#include "libcore/session/event_batch.h"

enum { MAX_WINDOW_MIB = 256 };

/* What came between two EVENT_TICKS. */
struct window_slice {
    struct event_batch batch;
    int64_t end_ns;
    size_t size;
};

/* Set the span and zero the rest. */
struct window {
    int64_t span_ns;
    int64_t start_ns;  /* of the first slice */
    bool is_shortened; /* to keep within the memory */
    VEC(struct window_slice) slices;
    struct window_slice open;
    size_t size;
    struct map threads; /* by tid: a batch that names each that lived at the start */
};

void window_free(struct window *window);
/* Keeps the events that a stack interner needs, and ignores the others. */
void window_take(struct window *window, const struct event *event);

void window_replay(const struct window *window, struct event_sink sink);
