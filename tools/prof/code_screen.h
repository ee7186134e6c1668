#pragma once

/* The screen that shows one function's instructions and its source side by side. */

#include "libcore/profile/naming/loaded_profile.h"
#include "tui/view.h"

/*
 * What `source` points to has to outlive the view. The selection begins at the line or instruction
 * of `start`, which may be NULL, or else at the hottest one.
 */
struct view *code_view_open(struct loaded_profile *loaded, const struct profile_source *source,
                            const struct function *function, const struct call_node *start,
                            struct error *error);
