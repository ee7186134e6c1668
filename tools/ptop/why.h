#pragma once

/* Why a process is stuck, or with pid 0 what is stuck on the machine, kept up to date. */

#include "libcore/record/process.h"
#include "tui/tui.h"

struct view *why_open(struct loop *loop, const struct process_label *process);
