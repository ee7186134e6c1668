#pragma once

/* Finds the calls that would go wrong under ptrace, so that the tracer can detach first. */

#include "libcore/linux/ptrace/stop.h"

struct conflict {
    pid_t tid;          /* a thread of the process to let go of */
    bool is_for_tracer; /* another is about to attach, to threads that are blocked too */
    char reason[256];   /* follows "since" */
};

/* For a STOP_CALL_ENTRY or a STOP_CALL_EXIT. */
bool conflict_find(struct stopper *stopper, const struct stop *stop, struct conflict *conflict);
