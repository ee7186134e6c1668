#include "tui/canvas.h"

#include <stdarg.h>
#include <stdio.h>
#include <wchar.h>

#include "libcore/base/alloc.h"
#include "libcore/base/text.h"
#include "tui/terminal.h"

struct canvas canvas_line(const struct canvas *canvas, int row, int column, int width)
{
    return (struct canvas){.top = canvas->top + row,
                           .left = canvas->left + column,
                           .height = row < canvas->height,
                           .width = width};
}

size_t canvas_measure(const char *text, int room, int *cells)
{
    size_t size = 0;
    *cells = 0;
    for (uint32_t point; text[size];) {
        const size_t length = utf8_decode(text + size, &point);
        const int width = length == 1 ? 1 : length ? wcwidth((wchar_t)point) : -1;
        if (width < 0 || *cells + width > room)
            break;
        *cells += width;
        size += length;
    }
    return size;
}

void canvas_escaped(struct canvas *canvas, enum style style, const char *text)
{
    int cells;
    const size_t size = canvas_measure(text, canvas_room(canvas), &cells);
    if (cells == 0)
        return;
    AUTO_BUFFER struct buffer fitting = {0};
    buffer_add(&fitting, text, size);
    terminal_put(canvas->top + canvas->row, canvas->left + canvas->column, style,
                 buffer_text(&fitting));
    canvas->column += cells;
}

void canvas_text(struct canvas *canvas, enum style style, const char *text)
{
    AUTO_BUFFER struct buffer escaped = {0};
    text_fit(&escaped, text, (size_t)canvas_room(canvas), CUT_END);
    canvas_escaped(canvas, style, buffer_text(&escaped));
}

void canvas_printf(struct canvas *canvas, enum style style, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    canvas_text(canvas, style, text);
}

void canvas_fill(struct canvas *canvas, enum style style)
{
    AUTO_BUFFER struct buffer blanks = {0};
    buffer_add_repeated(&blanks, ' ', (size_t)canvas_room(canvas));
    canvas_escaped(canvas, style, buffer_text(&blanks));
}

void canvas_newline(struct canvas *canvas)
{
    canvas->row++;
    canvas->column = 0;
}

void canvas_title(struct canvas *canvas, const char *text)
{
    canvas_text(canvas, STYLE_TITLES, text);
    canvas_fill(canvas, STYLE_TITLES);
    canvas_newline(canvas);
}

/* Ends `text` at the last `separator` that leaves it fitting, and returns what follows, if any. */
static char *break_to_fit(char *text, const char *separator, int room)
{
    if (text_width(text) <= (size_t)room)
        return NULL;
    char *best = NULL;
    for (char *next = text; (next = strstr(next, separator)); next++) {
        *next = '\0';
        const bool fits = text_width(text) <= (size_t)room;
        *next = *separator;
        if (!fits && best)
            break;
        best = next;
    }
    if (best)
        *best = '\0';
    return best ? best + strlen(separator) : NULL;
}

void canvas_list(struct canvas *canvas, enum style style, const char *list)
{
    AUTO_FREE char *copy = alloc_text(list);
    break_to_fit(copy, ", ", canvas_room(canvas));
    canvas_text(canvas, style, copy);
}

void canvas_paragraph(struct canvas *canvas, enum style style, const char *text)
{
    AUTO_FREE char *copy = alloc_text(text);
    for (char *line = copy, *rest; line && canvas_room(canvas); line = rest) {
        rest = break_to_fit(line, " ", canvas_room(canvas));
        canvas_text(canvas, style, line);
        canvas_newline(canvas);
    }
}
