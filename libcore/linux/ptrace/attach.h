#pragma once

/* Attaches to a thread with a timeout, and has this process killed if it gets stuck. */

#include <sys/types.h>

#include "libcore/base/macros.h"

/* PTRACE_SEIZE, and perhaps PTRACE_INTERRUPT. Fails with EAGAIN if that would mean waiting for an
 * exec. */
bool attach_seize(pid_t tid, long options, bool interrupts);
/* Has this process killed after a while, or with 0 calls that off. */
void attach_set_kill_timer(int64_t delay_ns);
