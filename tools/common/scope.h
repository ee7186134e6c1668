#pragma once

/* Opens the targets of a tool that can watch processes, a command, a cgroup or the whole system. */

#include "tools/common/follow.h"

/*
 * What becomes of a command's stdout. Ours may be taken by a recording, and the terminal by a view.
 */
enum command_output { OUTPUT_SHARED, OUTPUT_TO_STDERR, OUTPUT_DROPPED };

static inline enum command_output output_beside(const char *record_path)
{
    return path_is_dash(record_path) ? OUTPUT_TO_STDERR : OUTPUT_SHARED;
}

/* Opens the operands as processes, or launches the command; with neither, the scope is all. */
bool open_scope(struct run *run, struct follow *follow, const char *cgroup,
                enum command_output output);
/* Runs a source to its end, with each event going to `follow->printer`. */
bool follow_scope(struct run *run, struct pipeline *pipeline, struct follow *follow);
