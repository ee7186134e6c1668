#include "tui/table_draw.h"

size_t table_scroll(struct table_view *view, const struct canvas *canvas, int rows_below)
{
    view->titles_row = canvas->row;
    view->page_rows = (size_t)MAX(canvas->height - view->titles_row - 1 - rows_below, 1);
    const size_t count = view->listing.lines.count, page = view->page_rows;
    if (view->selected < view->top)
        view->top = view->selected;
    if (view->selected >= view->top + page)
        view->top = view->selected + 1 - page;
    view->top = MIN(view->top, count - MIN(count, page));
    return MIN(page, count - view->top);
}

/* A deep tree slides left, so that the selected row keeps half of its column for its name. */
static uint32_t levels_to_hide(const struct table_view *view)
{
    const struct layout *layout = &view->layout;
    for (size_t i = 0; view->listing.lines.count && i < layout->columns.count; i++) {
        const uint32_t depth = view->listing.lines.items[view->selected].depth;
        const uint32_t step = (uint32_t)MAX(layout->widths[i] / 4, 1);
        if (layout->columns.items[i]->flags & COLUMN_TREE)
            return depth < step ? 0 : depth - step / 2 - (depth - step) % MAX(step / 2, 1);
    }
    return 0;
}

static void lay_out(struct table_view *view, const struct line *lines, size_t count, int width)
{
    struct layout *layout = &view->layout;
    layout_free(layout);
    layout_init(layout, &view->columns);
    layout->is_tree = view->listing.is_tree;
    layout_measure(layout, lines, count, false);
    layout_fit(layout, (size_t)width, view->sort[0].column);
    layout->hidden_depth = levels_to_hide(view);
}

static void draw_titles(struct table_view *view, struct canvas *canvas)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < view->layout.columns.count; i++) {
        const bool sorted = view->layout.columns.items[i] == view->sort[0].column;
        text.size = 0;
        layout_write_cell(&view->layout, &text, i, NULL);
        canvas_escaped(canvas, STYLE_TITLES, i ? " " : "");
        canvas_escaped(canvas, sorted ? STYLE_SORTED_TITLE : STYLE_TITLES, buffer_text(&text));
    }
    canvas_title(canvas, "");
}

static enum style style_of(const struct row *row, bool selected)
{
    if (row->flags & ROW_ALERT)
        return selected ? STYLE_SELECTED_ALERT : STYLE_ALERT;
    if (selected)
        return STYLE_SELECTED;
    return row->flags & ROW_ACTIVE ? STYLE_ACTIVE : STYLE_PLAIN;
}

void table_draw(struct table_view *view, struct canvas *canvas)
{
    const size_t count = table_scroll(view, canvas, 0);
    const struct line *lines = count ? view->listing.lines.items + view->top : NULL;
    lay_out(view, lines, count, canvas->width);
    draw_titles(view, canvas);

    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        const bool selected = view->top + i == view->selected;
        text.size = 0;
        layout_write_line(&view->layout, &text, &lines[i]);
        text.size--;
        canvas_escaped(canvas, style_of(lines[i].row, selected), buffer_text(&text));
        if (selected)
            canvas_fill(canvas, style_of(lines[i].row, selected));
        canvas_newline(canvas);
    }
    if (count == 0)
        canvas_paragraph(canvas, STYLE_FAINT,
                         view->table.rows.count ? "No row shows that text; Esc clears the filter."
                                                : view->placeholder ?: "");
}

const struct column *table_column_at(const struct table_view *view, int position)
{
    for (size_t i = 0; i < view->layout.columns.count; i++) {
        position -= (int)view->layout.widths[i] + 1;
        if (position < 0)
            return view->layout.columns.items[i];
    }
    return NULL;
}
