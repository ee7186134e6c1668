#pragma once

/* The help screen: a view's own keys, the common ones, and what its columns mean. */

#include "tui/view.h"

/* The owner has to outlive it. */
struct view *help_open(const struct view *owner);
bool help_is(const struct view *view);

struct key_name {
    char text[8];
};
struct key_name binding_key_name(const struct binding *binding);
