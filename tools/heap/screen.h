#pragma once

/* The screen of one scan's blocks, by class, size and caller. It scans again only when asked. */

#include "libcore/instruments/heap/scan.h"
#include "tui/tui.h"

/* The context, which may be NULL, has to outlive it. */
struct view *heap_screen_open(struct loop *loop, const struct process_label *process,
                              struct scan_context *context);
