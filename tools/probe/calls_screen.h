#pragma once

/* An exact call graph: its functions and edges, and from there prof's pages. */

#include "libcore/instruments/probe/report/calls.h"
#include "libcore/profile/naming/loaded_profile.h"
#include "tui/view.h"

/* Both have to outlive it. */
struct view *call_view_open(const struct call_report *report, struct loaded_profile *loaded);
