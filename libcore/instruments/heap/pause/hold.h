#pragma once

/*
 * Stops those threads of a process whose calls restart exactly, and leaves the others running. It
 * belongs in a helper process, as ptrace/stop.h says.
 *
 * While the main thread is stopped, a signal wakes some other thread, even if the process ignores
 * it. So if one is left running that would notice, the main thread is left running too.
 *
 * If that spoils the copy, the last resort is to stop it anyway and to guard the others: they are
 * traced without being woken, a call that a signal ends is repaired, and a signal with a handler is
 * left for the main thread. The kernel leaves a gap in that. A signal that comes just as the main
 * thread resumes wakes another too, which returns EINTR without stopping if the main one is first
 * to take it.
 */

#include "libcore/base/buffer.h"
#include "libcore/instruments/heap/model/memory_snapshot.h"
#include "libcore/linux/ptrace/stop.h"
#include "libcore/linux/ptrace/stop_evidence.h"

enum hold_state { HOLD_NONE, HOLD_AWAITED, HOLD_HELD, HOLD_GONE };

struct held_thread {
    pid_t tid;
    enum hold_state hold_state;
    enum stop_obstacle obstacle; /* with HOLD_NONE: why */
    struct stop_evidence evidence;
    struct task_position position; /* as last seen */
    bool is_busy;                  /* it was stopped in the middle of the allocator's code */
    bool has_run;                  /* between the last two calls of hold_has_any_run() */
};

/* Set the first three members and zero the rest. */
struct hold {
    pid_t pid;
    const range_list *allocator_code; /* a thread is given some moments to get out of it */
    bool is_last_resort;
    struct stopper stopper;
    VEC(struct held_thread) threads;
    struct map index;
    int64_t listed_ns;
    bool has_guards, has_stopped_any;
};

/* Stops nothing, and waits a little for a time at which all could be. Returns whether one came. */
bool hold_watch(struct hold *hold);
/*
 * Stops those that can be now; a later call may find more. A thread that does not stop within a
 * second stays HOLD_AWAITED, and runs no code of its own.
 */
bool hold_stop(struct hold *hold, struct error *error);
/* Whether a thread that is left alone has run since the last call. */
bool hold_has_any_run(struct hold *hold);
/* Lets threads go on that a signal has stopped. For every now and then during the copy. */
void hold_serve(struct hold *hold);
/* Appends the registers that ptrace or /proc shows, as words. */
void hold_read_registers(const struct held_thread *thread, struct buffer *out);
void hold_release(struct hold *hold);
