#pragma once

/* A screen on which the user picks the columns of a table view, and their order. */

#include "tui/table_view.h"

/* The owner has to outlive it. */
struct view *chooser_open(struct table_view *owner, const struct schema *schema);
