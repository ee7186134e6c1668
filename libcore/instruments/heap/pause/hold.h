#pragma once

/*
 * Stops those threads of a process whose calls restart exactly, and leaves the others running. It
 * belongs in a helper process, as ptrace/stop.h says.
 *
 * While the main thread is stopped, a signal that the process ignores wakes some other thread. So
 * if one is left running that would notice, the main thread is left running too.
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
    bool stops_all;                   /* as in struct pause_options */
    struct stopper stopper;
    VEC(struct held_thread) threads;
    struct map index;
    int64_t listed_ns;
    bool has_stopped_any;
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
/* Appends the registers that ptrace or /proc shows, as words. */
void hold_read_registers(const struct held_thread *thread, struct buffer *out);
void hold_release(struct hold *hold);
