#pragma once

/*
 * What a blocked call does when its thread is woken as by a signal that has no handler. Every
 * ptrace stop wakes a thread in that way.
 */

#include "libcore/linux/proc/wait.h"
#include "libcore/linux/ptrace/call.h"

enum wakeup_effect {
    WAKEUP_UNNOTICED, /* the kernel restarts the call as it was */
    WAKEUP_FAILS,     /* with EINTR, but there is no timeout, so we can restart it as it was */
    WAKEUP_RESETS_TIMEOUT,
    WAKEUP_CUTS_TRANSFER,
    WAKEUP_UNKNOWN, /* as for a driver's ioctl or a network file system */
};

static inline bool wakeup_is_harmless(enum wakeup_effect effect)
{
    return effect == WAKEUP_UNNOTICED || effect == WAKEUP_FAILS;
}

enum wakeup_effect wakeup_effect_of_call(const struct call_context *context);
/* Of a thread that is not running. This may wait for its mmap lock. */
enum wakeup_effect wakeup_read_effect(pid_t tid, const struct task_position *position);
/* The part of that which asks nothing of the kernel: false may only mean that more is needed. */
bool wakeup_is_known_unnoticed(const struct task_position *position);
