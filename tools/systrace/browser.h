#pragma once

/* systrace's view: a timeline, the events, and each table of the summary, for one range. */

#include "libcore/instruments/sched/report/report.h"
#include "tui/view.h"

/* The excerpt is copied; its trace index has to outlive the view. `start` may be NULL. */
struct view *sched_browser_open(const struct excerpt *excerpt, const struct slice *start,
                                const struct critical_path *path);
