#pragma once

/* A source that runs on a worker's thread, since its work may block, and posts batches of events.
 */

#include "libcore/base/worker.h"
#include "libcore/session/event_batch.h"
#include "libcore/session/source.h"

enum source_order { ORDER_FINISH, ORDER_PAUSE, ORDER_RESUME };

/* Set the first five and zero the rest. It has to be on the heap, first in whatever embeds it. */
struct worker_source {
    struct source source;
    struct loop *loop;
    struct event_sink sink;
    int64_t finish_timeout_ns;
    /* The worker has not got ready, or has not ended, in time. The context is the source. */
    void (*give_up)(void *source);

    const char *held_up;
    struct worker *worker;
    struct watch *watchdog;
    bool is_finishing;
};

/* Starts a worker, in place of any earlier one. Its requests are orders. */
bool worker_source_start(struct worker_source *source, void (*run)(struct worker *, void *state),
                         void *state, int64_t timeout_ns, struct error *error);

/* For a source that has no state of its own on the loop's thread, and fails if its worker blocks.
 */
struct worker_plan {
    void (*run)(struct worker *, void *state);
    void (*discard)(void *state); /* if it never runs */
    const char *held_up;          /* the error's text if the worker does not answer in time */
};

struct source *worker_source_open(const struct source_kind *kind, struct loop *loop,
                                  struct event_sink sink, const struct worker_plan *plan,
                                  void *state, struct error *error);

/* For a struct source_kind. */
void worker_source_finish(struct source *source);
void worker_source_pause(struct source *source, bool pauses);
void worker_source_close(struct source *source);

/* On the worker's thread: the events that are yet to be posted. Set the first and zero the rest. */
struct batch_sender {
    struct worker *worker;
    struct event_batch batch;
};

/* Adds a last event, and posts them all. */
void batch_sender_send(struct batch_sender *sender, enum event_kind kind, int64_t time_ns,
                       const struct error *error);
