#pragma once

/* prof's full-screen view of a recording: summaries, call trees, a flame graph and a timeline. */

#include "libcore/profile/naming/loaded_profile.h"
#include "tui/view.h"

/* What to show first. */
struct prof_view_options {
    struct tree_shape shape;
    struct levels levels;
    bool is_tree, is_timeline, merges_threads;
    const struct function *centre; /* to show the callers and callees of; or NULL */
};

/* The loaded profile has to outlive it. */
struct view *prof_browser_open(struct loaded_profile *loaded,
                               const struct prof_view_options *view_options);
