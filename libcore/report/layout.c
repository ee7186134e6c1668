#include "libcore/report/layout.h"

#include "libcore/base/text.h"

enum {
    GAP = 1,
    INDENT = 2,
    /* The most of a narrow screen that a column which stretches can insist on. */
    STRETCH_PERCENT = 40,
    /* One long name must not push a whole column of a report aside. */
    MAX_MEASURED_WIDTH = 40,
};

void layout_init(struct layout *layout, const struct column_list *columns)
{
    *layout = (struct layout){.columns = *columns};
    for (size_t i = 0; i < columns->count; i++)
        layout->widths[i] = MAX(columns->items[i]->width, strlen(columns->items[i]->title));
}

void layout_free(struct layout *layout)
{
    buffer_free(&layout->scratch);
}

static size_t indent_of(const struct layout *layout, const struct column *column,
                        const struct line *line)
{
    if (!line || !layout->is_tree || !(column->flags & COLUMN_TREE))
        return 0;
    return (size_t)INDENT * (line->depth - MIN(line->depth, layout->hidden_depth) + 1);
}

/* Only the vsyscall page has a wider address than the rest, and may stick out. */
static bool always_fits(const struct column *column, size_t width)
{
    return column->unit == UNIT_ADDRESS || (column->unit == UNIT_BYTES && width >= strlen("9999K"));
}

/* A column that is being measured, with the last text seen in it, which is often the next too. */
struct measured_column {
    size_t index, cells;
    const char *text;
};

static void measure_cell(struct layout *layout, struct measured_column *measured,
                         const struct line *line)
{
    const struct column *column = layout->columns.items[measured->index];
    const char *text = column_text(column, line->row->data, &layout->scratch);
    if (text != measured->text || text == layout->scratch.data || column->flags & COLUMN_UNSORTED)
        measured->cells = text_width(measured->text = text);
    const size_t cells = indent_of(layout, column, line) + measured->cells;
    size_t *width = &layout->widths[measured->index];
    *width = MAX(*width, MIN(cells, MAX_MEASURED_WIDTH));
}

/* Line by line, so that each row is fetched from memory once. */
void layout_measure(struct layout *layout, const struct line *lines, size_t count, bool text_too)
{
    struct measured_column measured[MAX_COLUMNS];
    size_t measured_count = 0;
    for (size_t i = 0; i < layout->columns.count; i++) {
        const struct column *column = layout->columns.items[i];
        if (!always_fits(column, layout->widths[i]) && (column->unit != UNIT_TEXT || text_too))
            measured[measured_count++] = (struct measured_column){.index = i};
    }
    for (size_t line = 0; line < count; line++)
        for (size_t i = 0; i < measured_count; i++)
            measure_cell(layout, &measured[i], &lines[line]);
}

static size_t total_width(const struct layout *layout)
{
    size_t total = 0;
    for (size_t i = 0; i < layout->columns.count; i++)
        total += layout->widths[i] + (i ? GAP : 0);
    return total;
}

static void drop_one(struct layout *layout, const struct column *kept)
{
    struct column_list *columns = &layout->columns;
    size_t dropped = columns->items[0] == kept;
    for (size_t i = 0; i < columns->count; i++)
        if (columns->items[i] != kept && columns->items[i]->drop >= columns->items[dropped]->drop)
            dropped = i;
    for (size_t i = dropped; i + 1 < columns->count; i++) {
        columns->items[i] = columns->items[i + 1];
        layout->widths[i] = layout->widths[i + 1];
    }
    columns->count--;
}

/* The last column that stretches gets what the roomy ones leave. */
static void distribute_spare(struct layout *layout, size_t spare)
{
    size_t *stretching = NULL;
    for (size_t i = 0; i < layout->columns.count; i++) {
        const struct column *column = layout->columns.items[i];
        const size_t extra = column->flags & COLUMN_ROOMY ? MIN(column->width, spare / 4) : 0;
        layout->widths[i] += extra;
        spare -= extra;
        if (column->flags & COLUMN_STRETCH)
            stretching = &layout->widths[i];
    }
    if (stretching)
        *stretching += spare;
}

void layout_fit(struct layout *layout, size_t width, const struct column *kept)
{
    if (width == UNLIMITED_WIDTH) {
        for (size_t i = 0; i < layout->columns.count; i++)
            if (layout->columns.items[i]->flags & COLUMN_ROOMY)
                layout->widths[i] =
                    MAX(layout->widths[i], 2 * (size_t)layout->columns.items[i]->width);
        return;
    }
    layout->cuts = true;
    for (size_t i = 0; i < layout->columns.count; i++)
        if (layout->columns.items[i]->flags & COLUMN_STRETCH)
            layout->widths[i] = MIN(layout->columns.items[i]->width, width * STRETCH_PERCENT / 100);
    while (layout->columns.count > 1 && total_width(layout) > width)
        drop_one(layout, kept);

    if (total_width(layout) > width)
        layout->widths[0] = width;
    else
        distribute_spare(layout, width - total_width(layout));
}

static void write_indent(struct buffer *out, const struct line *line, size_t cells)
{
    buffer_add_repeated(out, ' ', cells);
    if (cells >= INDENT && line->has_children)
        out->data[out->size - INDENT] = line->folded ? '+' : '-';
}

void layout_write_cell(struct layout *layout, struct buffer *out, size_t index,
                       const struct line *line)
{
    const struct column *column = layout->columns.items[index];
    const struct value value = line ? column->get(line->row->data) : value_text(column->title);
    const size_t width = layout->widths[index];
    const bool is_text = column->unit == UNIT_TEXT && value.kind == VALUE_TEXT;
    layout->scratch.size = 0;
    if (!is_text)
        value_format(&layout->scratch, value, column->unit);
    if (column->unit != UNIT_TEXT) {
        /* Cutting a number would change it, so one that is too wide overflows. */
        buffer_add_repeated(out, ' ', width - MIN(layout->scratch.size, width));
        buffer_add(out, layout->scratch.data, layout->scratch.size);
        return;
    }
    const char *text = is_text ? value.text : buffer_text(&layout->scratch);
    size_t used = indent_of(layout, column, line);
    if (used) {
        used = layout->cuts ? MIN(used, width) : used;
        write_indent(out, line, used);
    }
    const enum text_cut cut = column->flags & COLUMN_CUT_START ? CUT_START : CUT_END;
    used += layout->cuts ? text_fit(out, text, width - used, cut) : text_escape(out, text);
    buffer_add_repeated(out, ' ', width - MIN(used, width));
}

void layout_write_line(struct layout *layout, struct buffer *out, const struct line *line)
{
    const size_t start = out->size;
    for (size_t i = 0; i < layout->columns.count; i++) {
        if (i)
            buffer_add_char(out, ' ');
        layout_write_cell(layout, out, i, line);
    }
    size_t end = out->size;
    for (const char *text = out->data; end > start && text[end - 1] == ' ';)
        end--;
    out->size = end;
    buffer_add_char(out, '\n');
}

void layout_write_row(struct layout *layout, struct buffer *out, const void *data)
{
    layout_write_line(layout, out, &(struct line){.row = &(struct row){.data = data}});
}

void layout_begin_table(struct layout *layout, struct buffer *out,
                        const struct column_list *columns, const struct listing *listing,
                        size_t width)
{
    layout_init(layout, columns);
    layout->is_tree = listing->is_tree;
    layout_measure(layout, listing->lines.items, listing->lines.count, true);
    if (width != UNLIMITED_WIDTH)
        layout_fit(layout, width, NULL);
    layout_write_line(layout, out, NULL);
}

void layout_write_table(struct buffer *out, const struct column_list *columns,
                        const struct listing *listing, size_t width)
{
    AUTO_LAYOUT struct layout layout;
    layout_begin_table(&layout, out, columns, listing, width);
    vec_each (line, &listing->lines)
        layout_write_line(&layout, out, line);
}

void layout_write_sorted(struct buffer *out, const struct schema *schema, const struct table *table,
                         struct sort_key order, size_t width)
{
    const struct column_list columns = schema_text_columns(schema);
    AUTO_LISTING struct listing listing = table_list(table, order);
    layout_write_table(out, &columns, &listing, width);
}
