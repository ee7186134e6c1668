#pragma once

/*
 * Makes one thread's call return what it would have, had tracing not woken the thread.
 *
 * A call that failed with EINTR is made again. If its timeout would begin again too, we keep the
 * deadline, and at that time end the call with its result for a timeout. A transfer that was cut
 * short goes on with the rest, and at last gets its own registers back with the sum as its result.
 *
 * Between two such parts the thread passes through the kernel's handling of signals. If a handler
 * runs there, or job control stops the thread, the call would have ended early without us too, so
 * the repair is given up and the call returns as it stands.
 */

#include "libcore/linux/proc/wait.h"
#include "libcore/linux/ptrace/timeout.h"
#include "libcore/linux/ptrace/transfer.h"

enum call_phase {
    PHASE_OUTSIDE, /* in no call that we know of */
    PHASE_IN_CALL,
    PHASE_RESTARTING, /* the kernel will make it enter the call again */
    PHASE_REWOUND,    /* we will */
};

/* Whether tracing is what has ended a call. */
enum wakeup_certainty { WOKEN_NOT, WOKEN_PERHAPS, WOKEN_SURELY };

struct call_site {
    uint64_t pc; /* after the instruction */
    uint64_t sp;
};

/* Set the first member and zero the rest. */
struct repair {
    pid_t tid;
    struct task_position before; /* the user sets it before an interrupt; see arch.h */
    enum call_phase phase;
    struct call call; /* as the program made it */
    struct call_site site;
    int64_t began_ns, deadline_ns; /* the second is 0 for none */
    int64_t result;                /* what the call returns if it ends now */
    int64_t entered_ns;            /* when it last went into the kernel for this call */
    bool has_step;                 /* the thread is doing the rest of a transfer */
    bool has_other_arguments;      /* it is making the call again, but not quite as it was */
    bool awaits_rewind;            /* its registers have yet to be set for that */
    struct transfer_step step;
    unsigned blind_restarts; /* of a call whose timeout we do not know */
    unsigned unsure_peeks;
    bool raised_sigpipe; /* a step did, where the whole call would not have */
};

/* Whether the thread would be harmed if we let go of it now. */
static inline bool repair_is_open(const struct repair *repair)
{
    return repair->phase == PHASE_REWOUND || repair->has_step || repair->has_other_arguments ||
           repair->deadline_ns || repair->raised_sigpipe;
}

/*
 * At a stop that we caused in a thread whose calls we have not been following. `began_ns` is 0 for
 * a call that has only just begun.
 */
void repair_take_interrupt(struct repair *repair, const struct call *call, struct call_site site,
                           int64_t result, int64_t began_ns);
/* At a call's entry. False if it only goes on with the one before. */
bool repair_take_entry(struct repair *repair, const struct call *call, struct call_site site);
/* At a call's exit: whether it matters if tracing has woken the thread. */
bool repair_may_be_needed(const struct repair *repair, int64_t result);
/* True if the call is over, with the result in `repair`. */
bool repair_take_exit(struct repair *repair, int64_t result, enum wakeup_certainty certainty);
/* Before a handler runs or job control stops the thread. True if that ends a call, as above. */
bool repair_give_up(struct repair *repair);
/* Whether the call could be made again only with less to wait for; see transfer_plan_retry(). */
bool repair_waits_for_less(const struct repair *repair);
/* Before the thread is resumed. */
void repair_prepare_resume(struct repair *repair);
