#pragma once

/* The regions of a process, kept up to date: vmmap. */

#include "libcore/record/process.h"
#include "tui/tui.h"

/*
 * With `failure` given, the view is the whole tool: it quits the loop if its first reading fails
 * for another reason than a held lock, which is then stored there.
 */
struct view *regions_open(struct loop *loop, const struct process_label *process,
                          struct error *failure);
