#pragma once

/* Draws a table view's tree as a flame graph, root at the top, zoomed to the selection's parent. */

#include "tui/table_view.h"

void flame_draw(struct table_view *view, struct canvas *canvas);
/* The line that an arrow key leads to from the selected one: its parent, child or sibling. */
size_t flame_neighbour(const struct table_view *view, enum action arrow);
