#pragma once

/* A canvas is a rectangle of the screen that is written line by line. Text is clipped to it. */

#include "libcore/base/macros.h"
#include "tui/theme.h"

struct canvas {
    int top, left, height, width;
    int row, column; /* where the next text goes, within the rectangle */
};

static inline int canvas_room(const struct canvas *canvas)
{
    return canvas->row < canvas->height ? canvas->width - canvas->column : 0;
}

/* A part of one row, as a canvas of its own. It has no room if that row is below the canvas. */
struct canvas canvas_line(const struct canvas *canvas, int row, int column, int width);

/* Untrusted text: escaped, and cut to the room that is left. */
void canvas_text(struct canvas *canvas, enum style style, const char *text);
void canvas_printf(struct canvas *canvas, enum style style, const char *format, ...) PRINTF(3);
/* Text that has been escaped already. */
void canvas_escaped(struct canvas *canvas, enum style style, const char *text);
/* How many bytes of escaped text fit into `room` cells, and how many cells those take. */
size_t canvas_measure(const char *text, int room, int *cells);
/* Blanks to the end of the line. */
void canvas_fill(struct canvas *canvas, enum style style);
void canvas_newline(struct canvas *canvas);
/* Ends the line as a title bar, with this text. */
void canvas_title(struct canvas *canvas, const char *text);

/* As many whole items of a list with ", " between them as there is room for. */
void canvas_list(struct canvas *canvas, enum style style, const char *list);
/* Text folded at blanks over as many lines as it takes. */
void canvas_paragraph(struct canvas *canvas, enum style style, const char *text);
