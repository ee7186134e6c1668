#pragma once

/*
 * The poll loop of the main thread: descriptors, timers and signals, each with a callback.
 * A callback may add and cancel watches, its own included.
 */

#include "libcore/base/macros.h"

struct loop;
struct watch; /* owned by the loop; a handle stays valid until it is cancelled */

struct callback {
    void (*function)(void *context);
    void *context;
};

static inline void callback_call(struct callback callback)
{
    if (callback.function)
        callback.function(callback.context);
}

/* There is at most one loop at a time, since it owns the process's signal handlers. */
struct loop *loop_new(void);
void loop_free(struct loop *loop);

/* Called while `fd` is readable, hung up or in error. */
struct watch *loop_on_readable(struct loop *loop, int fd, struct callback callback);
/* Called while `fd` is hung up or in error, as the writing end of a pipe without readers is. */
struct watch *loop_on_hangup(struct loop *loop, int fd, struct callback callback);
/* The signal also interrupts a blocking call of the main thread with EINTR. */
struct watch *loop_on_signal(struct loop *loop, int signal_number, struct callback callback);
/* Called each time before the loop sleeps. */
struct watch *loop_on_idle(struct loop *loop, struct callback callback);
/* Called after `delay_ns`, then every `period_ns` unless that is 0. Missed periods are skipped. */
struct watch *loop_timer(struct loop *loop, int64_t delay_ns, int64_t period_ns,
                         struct callback callback);
/* Cancels *watch, if there is one, and sets it to NULL. */
void loop_cancel(struct watch **watch);

void loop_run(struct loop *loop);
void loop_quit(struct loop *loop);

/* Whether a watched SIGINT, SIGTERM or SIGHUP has ever come, for code that blocks meanwhile. */
bool loop_was_interrupted(void);
/* Whether to ignore a SIGINT that the terminal sends. One that a process sends always counts. */
void loop_ignore_ctrl_c(bool ignores);
