#pragma once

/* Draws a table view's rows as a table. */

#include "tui/table_view.h"

/* Scrolls the selection onto the page below the canvas's row. Returns how many lines that shows. */
size_t table_scroll(struct table_view *view, const struct canvas *canvas, int rows_below);
/* Draws the titles and a page of rows, scrolling as needed, and keeps the layout for clicks. */
void table_draw(struct table_view *view, struct canvas *canvas);
/* The column of the last frame at a position, or NULL. */
const struct column *table_column_at(const struct table_view *view, int position);
