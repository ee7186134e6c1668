#pragma once

/* A screen on which the user picks the columns of a table view, and their order. */

#include "tui/table_view.h"

/* The subject has to outlive it. */
struct view *chooser_open(struct table_view *subject, const struct schema *schema);
