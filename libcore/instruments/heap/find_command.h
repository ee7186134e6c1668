#pragma once

/* Finds the command that a mallocdebug process runs, since a shell's $! is mallocdebug's pid. */

#include "libcore/base/error.h"
#include "libcore/record/process.h"

#define LAUNCHER_NAME "mallocdebug"

struct launched_command {
    struct process_id id; /* zero if the process is no launcher */
    size_t child_count;
    struct process_label first_child;
};

/* It waits a few seconds at most for a launcher, or a command, that is only just starting. */
bool launcher_find_command(const struct process_label *process, struct launched_command *command,
                           struct error *error);
