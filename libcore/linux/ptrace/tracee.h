#pragma once

/*
 * One thread under the stopper, and what each of its stops means. Only stop.c includes this.
 *
 * A thread goes through these states:
 *
 *   seized    Traced, and running as before. It stops only for a signal, an exec, or our interrupt.
 *   awaited   We have interrupted it. Any stop uses up an interrupt, so after a signal's stop we
 *             interrupt again. The first trap is STOP_FIRST, where its registers show whether we
 *             have cut a call short.
 *   stopped   `stop` says why. Only now can it be read, repaired, resumed or detached.
 *   stepping  `sees_calls`: it was resumed with PTRACE_SYSCALL, so `repair` (repair.h) follows it
 *             into and out of each call. A thread never leaves this state while it is traced.
 *   released  Its user is done with it. It is detached at the first stop where that is harmless:
 *             no repair is open, it is not entering a call, and no recipient of signals is stopped.
 *
 * A thread that never stops again is let go by our exit.
 */

#include "libcore/linux/ptrace/repair.h"
#include "libcore/linux/ptrace/stop.h"

/* A stop as the kernel tells of it. */
struct raw_stop {
    pid_t tid;
    enum { RAW_NONE, RAW_GONE, RAW_CALL, RAW_SIGNAL, RAW_GROUP, RAW_TRAP, RAW_EVENT } kind;
    int detail; /* the signal or the event */
};

struct tracee {
    enum trace_role role;
    struct raw_stop stop; /* the one that it is in; RAW_NONE while it runs */
    bool is_awaited, is_released;
    bool sees_calls; /* it stops at each entry and exit, so `repair` knows where it is */
    bool is_at_entry;
    bool has_executed;     /* a program, although it is not followed */
    bool was_interrupted;  /* by us, and has not left a call or trapped since */
    bool has_unseen_entry; /* its call began before we came, and has yet to be reported */
    uint64_t signals_seen; /* the stopper's count when it last left a call */
    uint32_t stops;
    struct sleep_start sleep; /* ROLE_TRACE_SIGNALS */
    int requeued_signal;      /* it is giving this one back, and stops again at once; or 0 */
    uint64_t own_mask;        /* meanwhile: the signals that it blocks itself */
    bool awaits_release;      /* it has done so, and would take the signal again if it ran */
    bool has_own_signal;      /* that signal turned out to be for this thread alone */
    struct repair repair;
};

void tracee_set_awaited(struct stopper *stopper, struct tracee *tracee, bool is_awaited);
void tracee_interrupt(struct tracee *tracee);
/* Takes in the stop that it is in. Returns whether that is one to report, and fills in `stop`. */
bool tracee_take_stop(struct stopper *stopper, struct tracee *tracee, struct stop *stop);

/* Whether a signal is pending that a stopped thread does not block. */
bool tracee_has_signal_due(pid_t tid);
/* In stop.c: whether some thread has stopped with a signal, and has not been served yet. */
bool stopper_has_unserved_signal(struct stopper *stopper);
