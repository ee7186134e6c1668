#pragma once

/* One function's instructions and its source, side by side. */

#include "libcore/profile/naming/loaded_profile.h"
#include "tui/view.h"

/* What the source points to has to outlive it. It begins at `start` if that is not NULL and has an
 * instruction or a line, and otherwise at the hottest spot. */
struct view *code_view_open(struct loaded_profile *loaded, const struct profile_source *source,
                            const struct function *function, const struct call_node *start,
                            struct error *error);
