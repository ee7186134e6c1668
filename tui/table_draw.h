#pragma once

/* The drawing half of table_view.c. */

#include "tui/table_view.h"

/* Draws the titles and a page of rows, scrolling as needed, and keeps the layout for clicks. */
/* Puts the titles at the canvas's row, and the selection on the page below them. */
void table_scroll(struct table_view *view, const struct canvas *canvas, int rows_below);
void table_draw(struct table_view *view, struct canvas *canvas);
/* The column of the last frame at a position, or NULL. */
const struct column *table_column_at(const struct table_view *view, int position);
