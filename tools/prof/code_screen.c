#include "tools/prof/code_screen.h"

#include "libcore/base/text.h"
#include "libcore/profile/report/report.h"
#include "tui/table_view.h"

struct code_view {
    struct table_view table;
    struct loaded_profile *loaded;
    struct profile_source source;
    const struct function *function;
    struct annotation annotation;
    struct buffer notes;
    bool shows_lines; /* as the rows, and the instructions aside */
    struct table aside;
};

static bool annotate(struct code_view *screen, struct error *error)
{
    annotation_free(&screen->annotation);
    screen->notes.size = 0;
    const bool succeeded =
        loaded_profile_annotate(screen->loaded, &screen->source, screen->function,
                                &screen->annotation, &screen->notes, error);
    hints_describe(&screen->notes, screen->annotation.hints);
    const char *skid = loaded_profile_skid_notice(screen->loaded, &screen->source);
    if (skid && screen->annotation.instructions.count)
        buffer_printf(&screen->notes, "%s\n", skid);
    return succeeded;
}

/* Each table has only half of the screen, and so fewer columns than in a report. */
static struct column_list columns_of(const struct code_view *screen, bool of_lines)
{
    const struct schema *schema = of_lines ? &line_schema : &instruction_schema;
    const struct cost *cost = &screen->annotation.cost;
    struct column_list columns =
        cost_text_columns(schema, cost->total.weight ? cost_needs(NULL) : 0);
    column_list_remove(&columns, schema_column(schema, "self_samples"));
    column_list_remove(&columns, schema_column(schema, of_lines ? "name" : "where"));
    if (!of_lines)
        column_list_remove(&columns, schema_column(schema, "source"));
    if ((cost->total.weight - cost->self.weight) * 100 <= cost->total.weight)
        column_list_remove(&columns, schema_column(schema, "total_percent"));
    return columns;
}

static void fill(struct table_view *view)
{
    struct code_view *screen = view->view.context;
    screen->aside.rows.count = 0;
    view->columns = columns_of(screen, screen->shows_lines);
    annotation_fill_instructions(screen->shows_lines ? &screen->aside : &view->table,
                                 &screen->annotation);
    annotation_fill_lines(screen->shows_lines ? &view->table : &screen->aside, &screen->annotation);
}

static const struct annotated_line *selected_line(const struct code_view *screen)
{
    const void *row = table_view_selected(&screen->table);
    return screen->shows_lines || !row ? row : ((const struct annotated_instruction *)row)->line;
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    struct code_view *screen = view->view.context;
    const struct annotated_line *line = selected_line(screen);
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE char *notes = alloc_text(buffer_text(&screen->notes));
    annotation_describe(&text, &screen->annotation);
    canvas_text(canvas, STYLE_STRONG, buffer_text(&text));
    canvas_newline(canvas);
    text.size = 0;
    text_fit(&text, line ? line->file : "no source line", (size_t)canvas->width, CUT_START);
    canvas_escaped(canvas, STYLE_FAINT, buffer_text(&text));
    canvas_newline(canvas);
    for (char *rest = notes, *note; (note = strsep(&rest, "\n")) && *note;)
        canvas_paragraph(canvas, STYLE_ACTIVE, note);
}

static bool comes_from(const struct annotated_instruction *row, const char *file, unsigned line)
{
    for (const struct source_location *location = row->instruction->location; location;
         location = location->outer)
        if (location->file && location->line == line && strcmp(location->file, file) == 0)
            return true;
    return false;
}

static bool is_linked(const struct code_view *screen, const struct row *aside)
{
    const struct annotated_line *line = selected_line(screen);
    return line && (screen->shows_lines ? comes_from(aside->data, line->file, line->line)
                                        : aside->data == line);
}

static uint64_t heat_of(const struct code_view *screen, const struct row *row)
{
    return annotation_heat(&screen->annotation, row->data);
}

/* The hottest row aside that belongs to the selected one, or NULL. */
static const struct row *find_link(const struct code_view *screen)
{
    const struct row *best = NULL;
    vec_each (row, &screen->aside.rows)
        if ((!best || heat_of(screen, row) > heat_of(screen, best)) && is_linked(screen, row))
            best = row;
    return best;
}

static void draw_aside(struct table_view *view, struct canvas *canvas)
{
    const struct code_view *screen = view->view.context;
    const struct row *rows = screen->aside.rows.items, *link = find_link(screen);
    const struct column_list columns = columns_of(screen, !screen->shows_lines);
    const size_t count = screen->aside.rows.count, at = link ? (size_t)(link - rows) : 0;
    const size_t top = MIN(at - MIN(at, view->page_rows / 2), count - MIN(count, view->page_rows));
    AUTO_BUFFER struct buffer text = {0};
    AUTO_LAYOUT struct layout layout;
    layout_init(&layout, &columns);
    layout_fit(&layout, (size_t)MAX(canvas->width, 1), NULL);
    for (size_t i = 0; i <= MIN(view->page_rows, count - top); i++, text.size = 0) {
        const struct row *row = i ? &rows[top + i - 1] : NULL;
        const enum style style = !row                     ? STYLE_TITLES
                                 : is_linked(screen, row) ? STYLE_SELECTED
                                 : row->flags & ROW_ALERT ? STYLE_ALERT
                                                          : STYLE_PLAIN;
        layout_write_line(&layout, &text, row ? &(struct line){row} : NULL);
        text.size--;
        canvas_escaped(canvas, style, buffer_text(&text));
        canvas_fill(canvas, style);
        canvas_newline(canvas);
    }
}

static void select_key(struct code_view *screen, uint64_t key)
{
    screen->table.selected_key = key;
    screen->table.user_chose = true;
    table_view_refill(&screen->table);
    screen->table.top =
        screen->table.selected - MIN(screen->table.selected, MAX(screen->table.page_rows / 2, 4));
}

static void switch_sides(struct view *view)
{
    struct code_view *screen = view->context;
    const struct row *link = find_link(screen) ?: screen->aside.rows.items;
    if (!link || !screen->aside.rows.count) {
        tui_message(view->tui, STYLE_PLAIN,
                    screen->shows_lines
                        ? "a runtime's function has no instructions to show"
                        : "it has no source lines; build with -g, or give --symbols");
        return;
    }
    screen->shows_lines ^= true;
    table_view_switch(&screen->table, screen->shows_lines ? &line_schema : &instruction_schema);
    select_key(screen, link->key);
}

static int order_by_heat(const struct code_view *screen, const struct row *a, const struct row *b)
{
    return COMPARE(heat_of(screen, b), heat_of(screen, a)) ?: COMPARE((uintptr_t)a, (uintptr_t)b);
}

/* Selects the row that follows `from` in order of heat, or the first one if that is NULL. */
static bool select_next_hottest(struct code_view *screen, const struct row *from, int direction)
{
    const struct row *best = NULL;
    vec_each (row, &screen->table.table.rows)
        if (heat_of(screen, row) && (!from || order_by_heat(screen, row, from) == direction) &&
            (!best || order_by_heat(screen, best, row) == direction))
            best = row;
    if (best)
        select_key(screen, best->key);
    return best;
}

static void cycle_hot_spots(struct view *view)
{
    const int direction = view->key == 'n' ? 1 : -1;
    struct code_view *screen = view->context;
    const struct listing *listing = &screen->table.listing;
    if (!select_next_hottest(
            screen, listing->lines.count ? listing->lines.items[screen->table.selected].row : NULL,
            direction))
        select_next_hottest(screen, NULL, direction);
}

static void switch_syntax(struct view *view)
{
    struct code_view *screen = view->context;
    struct error error;
    screen->loaded->is_att ^= true;
    if (!annotate(screen, &error))
        tui_error(view->tui, &error);
    table_view_refill(&screen->table);
}

static void widen(struct view *view)
{
    table_view_of(view)->hides_aside ^= true;
}

static void destroy(struct table_view *view)
{
    struct code_view *screen = view->view.context;
    annotation_free(&screen->annotation);
    buffer_free(&screen->notes);
    table_free(&screen->aside);
}

static bool is_at(const struct code_view *screen, const struct row *row,
                  const struct call_node *start)
{
    if (!start || (start->level != LEVEL_LINE && start->level != LEVEL_INSTRUCTION))
        return true;
    if (screen->shows_lines)
        return ((const struct annotated_line *)row->data)->line == start->location->line;
    const struct instruction *instruction =
        ((const struct annotated_instruction *)row->data)->instruction;
    return start->level == LEVEL_LINE
               ? start->location->file &&
                     comes_from(row->data, start->location->file, start->location->line)
               : start->offset - instruction->offset < instruction->size;
}

static void go_to_start(struct code_view *screen, const struct call_node *start)
{
    const struct row *best = NULL;
    table_view_refill(&screen->table);
    vec_each (row, &screen->table.table.rows) {
        if (is_at(screen, row, start) && (!best || heat_of(screen, row) > heat_of(screen, best)))
            best = row;
    }
    if (best)
        select_key(screen, best->key);
}

struct view *code_view_open(struct loaded_profile *loaded, const struct profile_source *source,
                            const struct function *function, const struct call_node *start,
                            struct error *error)
{
    static const struct binding bindings[] = {
        {'\t', "side", "move in the source, or in the instructions", switch_sides},
        {'n', "next", "the next hottest spot", cycle_hot_spots},
        {'N', NULL, "the one before", cycle_hot_spots},
        {'s', "syntax", "Intel's or AT&T's", switch_syntax},
        {'w', "wide", "hide the other side, or show it", widen},
        {0},
    };
    static const struct table_screen kind = {.bindings = bindings,
                                             .fill = fill,
                                             .draw_header = draw_header,
                                             .draw_aside = draw_aside,
                                             .destroy = destroy};
    struct code_view *screen =
        NEW(struct code_view, .loaded = loaded, .source = *source, .function = function);
    table_view_init(&screen->table, &kind, &instruction_schema, screen);
    if (!annotate(screen, error)) {
        view_destroy(&screen->table.view);
        return NULL;
    }
    screen->shows_lines = !screen->annotation.instructions.count;
    if (screen->shows_lines)
        table_view_switch(&screen->table, &line_schema);
    screen->table.hides_aside = screen->shows_lines || !screen->annotation.lines.count;
    go_to_start(screen, start);
    return &screen->table.view;
}
