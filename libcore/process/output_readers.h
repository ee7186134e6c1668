#pragma once

/* Finds the processes that pass our output on to the user. Tracing them would feed back. */

#include "libcore/record/process.h"

/* Where a descriptor of ours leads. */
struct output_destination {
    char name[256];
    bool is_pipe;
    pid_t peer; /* of a socket */
};

struct output_destination output_destination_of(int fd);

/*
 * Adds the readers of a pipeline, terminal emulators and multiplexers, and sshd. `tool` is the
 * process that writes. Unless `traced` is NULL, only those, its ancestors and its session are
 * looked at, which is much quicker on a large machine.
 */
void output_readers_find(const struct output_destination *destination, pid_t tool,
                         const pid_list *traced, pid_list *found);
