#include "tui/text_view.h"

enum { HANGING_INDENT = 2 };

static struct text_view *text_view_of(struct view *view)
{
    return CONTAINER_OF(view, struct text_view, view);
}

/* How many bytes of a line go on one row: up to the last blank that fits, if there is one. */
static size_t row_size(const char *text, int room)
{
    int cells;
    const size_t fitting = canvas_measure(text, room, &cells);
    if (!text[fitting])
        return fitting;
    const char *blank = memrchr(text, ' ', fitting + 1);
    return blank && blank > text ? (size_t)(blank - text) : MAX(fitting, 1);
}

/* Draws those of its rows that are on the page, and counts all of them. */
static void draw_line(struct text_view *view, struct canvas *canvas, char *line)
{
    const int indent = (int)strspn(line, " ");
    int column = MIN(indent, canvas->width / 2);
    line += indent;
    do {
        const size_t size = row_size(line, canvas->width - column);
        const char next = line[size];
        line[size] = '\0';
        if (view->rows++ >= view->top) {
            canvas->column = column;
            canvas_escaped(canvas, indent ? STYLE_PLAIN : STYLE_STRONG, line);
            canvas_newline(canvas);
        }
        line[size] = next;
        line += size + (next == ' ');
        column = MIN(indent ? indent + HANGING_INDENT : 0, canvas->width / 2);
    } while (*line);
}

static void draw(struct view *base, struct canvas *canvas)
{
    struct text_view *view = text_view_of(base);
    if (!base->paused) {
        view->shown.size = 0;
        buffer_add(&view->shown, view->latest.data, view->latest.size);
    }
    canvas_title(canvas, view->title);
    view->page_rows = MAX(canvas->height - 1, 1);
    view->top = CLAMP(view->top, 0, view->rows - view->page_rows);
    view->rows = 0;

    AUTO_FREE char *copy = alloc_text(buffer_text(&view->shown));
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && rest;)
        draw_line(view, canvas, line);
}

static bool act(struct view *base, enum action action)
{
    struct text_view *view = text_view_of(base);
    const int distance = (int)keymap_distance(action, view->page_rows, view->rows);
    view->top = CLAMP(view->top + distance, 0, view->rows - view->page_rows);
    return distance;
}

static void destroy(struct view *base)
{
    struct text_view *view = text_view_of(base);
    buffer_free(&view->latest);
    buffer_free(&view->shown);
}

void text_view_init(struct text_view *view, const char *title, void *context)
{
    static const struct view_class class = {.draw = draw, .act = act, .destroy = destroy};
    *view = (struct text_view){.view = {.class = &class, .context = context}, .title = title};
}

void text_view_set(struct text_view *view, const char *text)
{
    view->latest.size = 0;
    buffer_add_text(&view->latest, text);
    tui_redraw(&view->view);
}

struct view *text_view_new(const char *title, const char *text)
{
    struct text_view *view = alloc_zeroed(1, sizeof *view);
    text_view_init(view, title, view);
    text_view_set(view, text);
    return &view->view;
}
