#include "tui/table_view.h"

#include "libcore/base/text.h"
#include "tui/flame.h"
#include "tui/table_draw.h"
#include "tui/timeline.h"

enum { MIN_TABLE_ROWS = 4, ASIDE_PERCENT = 45 };

static const struct line *selected_line(const struct table_view *view)
{
    return view->listing.lines.count ? &view->listing.lines.items[view->selected] : NULL;
}

static void select_index(struct table_view *view, size_t index)
{
    const size_t count = view->listing.lines.count;
    view->selected = MIN(index, count - MIN(count, 1));
    if (count)
        view->selected_key = selected_line(view)->row->key;
}

/* A chosen row stays selected, and at its height on the screen, wherever it is sorted to. */
static void restore_selection(struct table_view *view)
{
    const size_t height = view->selected - MIN(view->selected, view->top);
    const bool at_end = view->screen->is_log && !view->sort[0].column;
    size_t index = view->user_chose ? view->selected : at_end ? SIZE_MAX : 0;
    for (size_t i = 0; view->user_chose && i < view->listing.lines.count; i++)
        if (view->listing.lines.items[i].row->key == view->selected_key)
            index = i;
    select_index(view, index);
    if (view->selected < view->top || view->selected >= view->top + view->page_rows)
        view->top = view->selected - MIN(view->selected, height);
}

static void run_query(struct table_view *view)
{
    const struct query query = {
        .sort = {view->sort[0], view->sort[1]},
        .filter = view->filter,
        .searched = &view->columns,
        .folds = view->flame ? NULL : &view->folds,
    };
    table_query(&view->table, &query, &view->listing);
    restore_selection(view);
}

void table_view_refill(struct table_view *view)
{
    view->stale = false;
    view->table.rows.count = 0;
    view->screen->fill(view);
    run_query(view);
    tui_redraw(&view->view);
}

void table_view_update(struct table_view *view)
{
    view->stale = true;
    if (!view->view.paused)
        tui_redraw(&view->view);
}

void table_view_switch(struct table_view *view, const struct schema *schema)
{
    view->columns = schema_text_columns(schema);
    view->sort[0] = view->sort[1] = (struct sort_key){0};
    view->user_chose = false;
    view->top = 0;
}

const void *table_view_selected(const struct table_view *view)
{
    return selected_line(view) ? selected_line(view)->row->data : NULL;
}

static void draw(struct view *base, struct canvas *canvas)
{
    struct table_view *view = table_view_of(base);
    if (view->stale && !base->paused)
        table_view_refill(view);

    struct canvas header = *canvas;
    header.height = MAX(canvas->height - MIN_TABLE_ROWS, MIN(canvas->height, 1));
    if (view->screen->draw_header)
        view->screen->draw_header(view, &header);
    canvas->row = MIN(header.row, header.height);
    const int aside =
        view->screen->draw_aside && !view->hides_aside ? canvas->width * ASIDE_PERCENT / 100 : 0;
    canvas->width -= aside;
    (view->timeline ? timeline_draw : view->flame ? flame_draw : table_draw)(view, canvas);
    if (aside)
        view->screen->draw_aside(view, &(struct canvas){.top = canvas->top + view->titles_row,
                                                        .left = canvas->left + canvas->width + 1,
                                                        .height = canvas->height - view->titles_row,
                                                        .width = aside - 1});
    if (view->screen->drawn)
        view->screen->drawn(view);
}

static void move_to(struct table_view *view, size_t index)
{
    select_index(view, index);
    view->user_chose = !(view->screen->is_log && view->selected + 1 >= view->listing.lines.count);
}

/* Moves the selection and, if asked, the page with it. */
static void move_by(struct table_view *view, ptrdiff_t rows, bool with_page)
{
    const size_t back = rows < 0 ? (size_t)-rows : 0, ahead = rows > 0 ? (size_t)rows : 0;
    if (with_page)
        view->top = view->top - MIN(view->top, back) + ahead;
    move_to(view, view->selected - MIN(view->selected, back) + ahead);
}

static void set_folded(struct table_view *view, bool folded)
{
    map_put(&view->folds, view->selected_key)->number = folded;
    view->user_chose = true;
    run_query(view);
}

void table_view_toggle_fold(struct table_view *view)
{
    const struct line *line = selected_line(view);
    if (line && line->has_children)
        set_folded(view, !line->folded);
}

static bool act_on_row(struct table_view *view, enum action action)
{
    const struct line *line = selected_line(view);
    if (action != ACTION_LEFT && action != ACTION_RIGHT && action != ACTION_OPEN)
        return false;
    if (!line)
        return true;
    if (action == ACTION_LEFT && line->has_children && !line->folded)
        set_folded(view, true);
    else if (action == ACTION_LEFT)
        move_to(view, listing_parent(&view->listing, view->selected));
    else if (action == ACTION_OPEN && view->screen->open)
        view->screen->open(view, line->row->data);
    else if (action == ACTION_OPEN || line->folded)
        table_view_toggle_fold(view);
    else if (line->has_children)
        move_by(view, 1, false);
    return true;
}

static void sort_by(struct table_view *view, struct sort_key key)
{
    /* The former key goes on breaking ties. */
    if (view->sort[0].column && view->sort[0].column != key.column)
        view->sort[1] = view->sort[0];
    view->sort[0] = key;
    view->user_chose = false;
    run_query(view);
    tui_message(view->view.tui, STYLE_PLAIN, "sorted by %s, %s first", key.column->title,
                key.descending ? "highest" : "lowest");
}

/* Steps through the columns that are on the screen. */
static void shift_sort(struct table_view *view, size_t step)
{
    const struct column_list *columns =
        view->layout.columns.count ? &view->layout.columns : &view->columns;
    size_t index = column_list_index(columns, view->sort[0].column);
    if (index == columns->count)
        index = step == 1 ? columns->count - 1 : 0;
    for (size_t tries = 0; tries < columns->count; tries++) {
        index = (index + columns->count + step) % columns->count;
        if (!(columns->items[index]->flags & COLUMN_UNSORTED)) {
            sort_by(view, sort_key_natural(columns->items[index]));
            return;
        }
    }
}

static void on_filter_typed(void *context, enum prompt_state state, const char *text)
{
    struct table_view *view = context;
    text_copy(view->filter, sizeof view->filter, state == PROMPT_CANCELLED ? "" : text);
    view->user_chose &= !*view->filter;
    run_query(view);
}

static bool act_on_query(struct table_view *view, enum action action)
{
    if (action == ACTION_FILTER)
        tui_prompt(view->view.tui, "Filter: ", view->filter,
                   (struct prompt_listener){on_filter_typed, view});
    else if (action == ACTION_BACK && *view->filter)
        on_filter_typed(view, PROMPT_CANCELLED, "");
    else if (action == ACTION_SORT_LEFT || action == ACTION_SORT_RIGHT)
        shift_sort(view, action == ACTION_SORT_LEFT ? (size_t)-1 : 1);
    else if (action == ACTION_SORT_REVERSE && view->sort[0].column)
        sort_by(view, (struct sort_key){view->sort[0].column, !view->sort[0].descending});
    else
        return false;
    return true;
}

static bool act(struct view *base, enum action action)
{
    struct table_view *view = table_view_of(base);
    /* Keys that were typed ahead can come before the first frame. */
    if (view->stale && view->table.rows.count == 0)
        table_view_refill(view);
    if (view->flame && (action == ACTION_UP || action == ACTION_DOWN || action == ACTION_LEFT ||
                        action == ACTION_RIGHT || action == ACTION_OPEN)) {
        move_to(view, flame_neighbour(view, action == ACTION_OPEN ? ACTION_DOWN : action));
        return true;
    }
    if (view->timeline && (action == ACTION_LEFT || action == ACTION_RIGHT)) {
        timeline_step(view->timeline, action == ACTION_LEFT ? -1 : 1);
        return true;
    }
    const ptrdiff_t distance =
        keymap_distance(action, (ptrdiff_t)view->page_rows, (ptrdiff_t)view->listing.lines.count);
    if (!distance)
        return act_on_row(view, action) || act_on_query(view, action);
    move_by(view, distance, action != ACTION_UP && action != ACTION_DOWN);
    /* Home means the top of the list, whatever comes to be there. */
    view->user_chose &= action != ACTION_FIRST || view->screen->is_log;
    return true;
}

static void click(struct view *base, int row, int position)
{
    struct table_view *view = table_view_of(base);
    const struct column *column = table_column_at(view, position);
    const size_t offset = (size_t)(row - view->titles_row - 1);
    if (view->timeline)
        timeline_point(view->timeline, position);
    if (row == view->titles_row && !view->timeline && column && !(column->flags & COLUMN_UNSORTED))
        sort_by(view, column == view->sort[0].column
                          ? (struct sort_key){column, !view->sort[0].descending}
                          : sort_key_natural(column));
    else if (offset < view->page_rows && view->top + offset < view->listing.lines.count)
        move_to(view, view->top + offset);
}

static void destroy(struct view *base)
{
    struct table_view *view = table_view_of(base);
    table_free(&view->table);
    listing_free(&view->listing);
    layout_free(&view->layout);
    map_free(&view->folds);
    if (view->screen->destroy)
        view->screen->destroy(view);
}

void table_view_init(struct table_view *view, const struct table_screen *screen,
                     const struct schema *schema, void *context)
{
    static const struct view_class class = {
        .draw = draw, .act = act, .click = click, .destroy = destroy};
    *view = (struct table_view){
        .view = {.class = &class,
                 .context = context,
                 .bindings = screen->bindings,
                 .columns = &view->columns,
                 .filter = view->filter},
        .screen = screen,
        .columns = schema_text_columns(schema),
        .page_rows = 1,
        .stale = true,
    };
}
