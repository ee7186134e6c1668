#pragma once

/* One process's threads, open files and sockets, and limits, kept up to date. */

#include "libcore/record/process.h"
#include "tui/tui.h"

struct view *details_open(struct loop *loop, const struct process_label *process);
