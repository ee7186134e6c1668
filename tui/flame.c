#include "tui/flame.h"

#include "libcore/base/text.h"

size_t flame_neighbour(const struct table_view *view, enum action arrow)
{
    const struct line *lines = view->listing.lines.items;
    const size_t count = view->listing.lines.count, from = view->selected;
    if (!count)
        return 0;
    if (arrow == ACTION_UP)
        return listing_parent(&view->listing, from);
    if (arrow == ACTION_DOWN)
        return from + (from + 1 < count && lines[from + 1].depth > lines[from].depth);
    const size_t step = arrow == ACTION_LEFT ? SIZE_MAX : 1;
    size_t to = from + step;
    while (to < count && lines[to].depth > lines[from].depth)
        to += step;
    return to < count && lines[to].depth == lines[from].depth ? to : from;
}

static void draw_box(const struct table_view *view, struct canvas box, size_t index)
{
    const struct row *row = view->listing.lines.items[index].row;
    const enum style style = index == view->selected ? STYLE_SELECTED : STYLE_PLAIN;
    AUTO_BUFFER struct buffer text = {0};
    if (box.width <= 0)
        return;
    buffer_add_char(&text, '|');
    const size_t room = (size_t)box.width - 1;
    const size_t cells =
        room > 3 ? text_fit(&text, view->flame->label(row->data), room, CUT_END) : 0;
    canvas_escaped(&box, style, buffer_text(&text));
    text.size = 0;
    buffer_add_repeated(&text, '_', room - cells);
    canvas_escaped(&box, index == view->selected ? style : STYLE_FAINT, buffer_text(&text));
}

static uint64_t weight_of(const struct table_view *view, size_t index)
{
    return view->flame->weight(view->listing.lines.items[index].row->data);
}

/* The lines from `first` on, for as long as they are no higher up, share the width. */
static void draw_subtrees(const struct table_view *view, const struct canvas *page, size_t first,
                          uint32_t top_depth)
{
    const struct line *lines = view->listing.lines.items;
    const uint32_t base = lines[first].depth;
    uint64_t all = 0;
    size_t end = first;
    for (; end < view->listing.lines.count && lines[end].depth >= base; end++)
        all += lines[end].depth == base ? weight_of(view, end) : 0;
    all = MAX(base ? weight_of(view, first - 1) : all, 1);

    AUTO_FREE uint64_t *next_start = alloc_zeroed((size_t)page->height + 1, sizeof *next_start);
    for (size_t i = first; i < end; i++) {
        const uint32_t row = lines[i].depth - top_depth;
        if (row >= (uint32_t)page->height)
            continue;
        const uint64_t start = next_start[row + 1] = next_start[row];
        next_start[row] += weight_of(view, i);
        const int left = (int)(start * (uint64_t)page->width / all);
        const int right = (int)(next_start[row] * (uint64_t)page->width / all);
        draw_box(view, canvas_line(page, (int)row, left, right - left), i);
    }
}

void flame_draw(struct table_view *view, struct canvas *canvas)
{
    AUTO_BUFFER struct buffer text = {0};
    const struct line *lines = view->listing.lines.items;
    view->titles_row = canvas->height;
    if (!view->listing.lines.count) {
        canvas_paragraph(canvas, STYLE_FAINT, view->placeholder ?: "");
        return;
    }
    view->flame->describe(&text, lines[view->selected].row->data);
    canvas_title(canvas, buffer_text(&text));

    const struct canvas page = {.top = canvas->top + canvas->row,
                                .left = canvas->left,
                                .height = canvas->height - canvas->row,
                                .width = canvas->width};
    if (page.height <= 0)
        return;
    const uint32_t depth = lines[view->selected].depth;
    const uint32_t top_depth = depth - MIN(depth, (uint32_t)page.height / 3);
    for (size_t i = view->selected; lines[i].depth > top_depth;) {
        i = listing_parent(&view->listing, i);
        draw_box(view, canvas_line(&page, (int)(lines[i].depth - top_depth), 0, page.width), i);
    }
    draw_subtrees(view, &page, depth ? listing_parent(&view->listing, view->selected) + 1 : 0,
                  top_depth);
}
