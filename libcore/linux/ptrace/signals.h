#pragma once

/* A thread's signals, as its status file has them. */

#include <sys/types.h>

#include "libcore/base/macros.h"

/* Each has SIGNAL_BIT() of its members. */
struct signal_sets {
    uint64_t pending;     /* for the thread or its process */
    uint64_t own_pending; /* for the thread alone */
    uint64_t blocked, ignored, caught;
};

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

/* All empty if the thread has gone. */
struct signal_sets signals_read(pid_t tid);

/*
 * The kernel drops an ignored signal as it is sent, unless the thread that it is addressed to is
 * traced. If that thread is stopped, any other of the process is woken to take a signal, ignored or
 * handled. A signal to a process is addressed to its main thread, and SIGCHLD to the thread that
 * forked.
 */
bool signals_are_addressed_to(pid_t pid, pid_t tid);
/* Those with a handler that may be sent to a process as a whole, and that the thread accepts. */
uint64_t signals_handled(struct signal_sets sets);
/* Those that the process ignores, and that the thread does not block. */
uint64_t signals_ignored(struct signal_sets sets);
