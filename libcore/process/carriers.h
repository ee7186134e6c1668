#pragma once

/* The processes that carry our output to the user. Tracing them would feed back. */

#include "libcore/record/process.h"

/* Where a descriptor of ours leads. */
struct outlet {
    char name[256];
    bool is_pipe;
    pid_t peer; /* of a socket */
};

struct outlet outlet_of(int fd);

/*
 * Adds the readers of a pipeline, terminal emulators and multiplexers, and sshd. `tool` is the
 * process that writes. Unless `suspects` is NULL, only those, its ancestors and its session are
 * looked at, which is much quicker on a large machine.
 */
void carriers_find(const struct outlet *outlet, pid_t tool, const pid_list *suspects,
                   pid_list *carriers);
