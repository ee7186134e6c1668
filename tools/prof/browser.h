#pragma once

/* A recording's pages: by levels, as call trees, as a flame graph and as a timeline. */

#include "libcore/profile/naming/loaded_profile.h"
#include "tui/view.h"

/* What to show first. */
struct prof_view_options {
    struct tree_shape shape;
    struct levels levels;
    bool is_tree, is_timeline, merges_threads;
    const struct function *centre; /* whose callers and callees; or NULL */
};

/* The loaded profile has to outlive it. */
struct view *prof_browser_open(struct loaded_profile *loaded,
                               const struct prof_view_options *view_options);
