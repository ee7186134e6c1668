#pragma once

/* The screen that shows the report of a leak scan. Opening it starts the scan. */

#include "libcore/instruments/heap/report/scan_report.h"
#include "tui/tui.h"

/* The patterns and the context, which may be NULL, have to outlive it. */
struct view *leaks_open(struct loop *loop, const struct process_label *process,
                        const pattern_list *excluded, struct scan_style style,
                        struct scan_context *context);
