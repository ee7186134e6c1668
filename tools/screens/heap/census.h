#pragma once

/* The blocks of one scan, by class, size and caller. It pauses the process only when asked. */

#include "libcore/data/process.h"
#include "tui/tui.h"

struct view *heap_census_open(struct loop *loop, const struct process_label *process);
