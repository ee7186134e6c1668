#pragma once

/* The screen of probe --calls --live: functions and their callees, with a key for prof's pages. */

#include "libcore/instruments/probe/report/calls.h"
#include "libcore/profile/naming/loaded_profile.h"
#include "tui/view.h"

/* The report and the profile have to outlive the view. */
struct view *call_view_open(const struct call_report *report, struct loaded_profile *loaded);
