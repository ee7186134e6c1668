#pragma once

/*
 * A thread for work that may block. Its owner can abandon it at any time.
 *
 * The thread shares nothing with its owner: requests go in and messages come out, each a heap
 * object that changes hands. It takes no signals. Only waits that SIGKILL ends belong here, because
 * any other would keep the process from exiting; linux/proc/reader.h is for the rest.
 *
 * worker_stop() frees the worker if its thread has ended. Otherwise it marks the worker as
 * abandoned, under the lock, and the thread frees it when it ends.
 */

#include "libcore/base/error.h"
#include "libcore/base/loop.h"

struct worker;

struct worker_job {
    /* The thread's body. It frees `state`, and returns soon after worker_is_stopping(). */
    void (*run)(struct worker *worker, void *state);
    /* Takes over a message, on the loop's thread. It must not stop this worker. */
    void (*receive)(void *owner, void *message);
    /* Frees a message that will not be received. */
    void (*discard)(void *message);
};

/* On failure `state` is still the caller's. */
struct worker *worker_start(struct loop *loop, const struct worker_job *job, void *state,
                            void *owner, struct error *error);
/* Hands over a request, to be released with free(). It replaces one that was not yet taken. */
void worker_request(struct worker *worker, void *request);
/* Waits a moment for the thread to end, then abandons it. Nothing is received afterwards. */
void worker_stop(struct worker *worker);

/* On the worker's thread: the next request, or NULL at the deadline or when stopping. */
void *worker_next_request(struct worker *worker, int64_t deadline_ns);
/* On the worker's thread. Waits while the owner is far behind, so that memory stays bounded. */
void worker_post(struct worker *worker, void *message);
bool worker_is_stopping(struct worker *worker);

/*
 * Runs `function` on a copy of the `size` bytes at `data`, in a thread of its own, and copies them
 * back. Returns false if it has not returned within `timeout_ns`; the thread is then abandoned.
 * Where no thread can be started, the function runs in place.
 */
bool worker_call(void (*function)(void *data), void *data, size_t size, int64_t timeout_ns);

/* The same in two halves. The first gives NULL if no thread can be started. */
struct worker *worker_call_begin(void (*function)(void *data), const void *data, size_t size);
/* On success the worker is no more. Otherwise try again later, or give up with worker_stop(). */
bool worker_call_end(struct worker *worker, void *data, size_t size, int64_t deadline_ns);
