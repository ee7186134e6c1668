#include "tui/timeline.h"

#include "libcore/base/clock.h"
#include "tui/meter.h"
#include "tui/table_draw.h"

enum { LABEL_CELLS = 22, TICK_CELLS = 14, ROWS_BELOW = 3 };

void timeline_view_init(struct timeline_view *timeline, const struct timeline_painter *painter,
                        int64_t length_ns)
{
    length_ns = MAX(length_ns, MILLISECOND_NS);
    *timeline = (struct timeline_view){
        .painter = painter, .length_ns = length_ns, .shown.to_ns = length_ns, .width = 1};
}

static double cell_ns(const struct timeline_view *timeline)
{
    return (double)(timeline->shown.to_ns - timeline->shown.from_ns) / timeline->width;
}

int64_t timeline_time_at(const struct timeline_view *timeline, double cell)
{
    return timeline->shown.from_ns + (int64_t)(cell * cell_ns(timeline));
}

int timeline_cursor_cell(const struct timeline_view *timeline)
{
    return (int)CLAMP((double)(timeline->cursor_ns - timeline->shown.from_ns) / cell_ns(timeline),
                      0, timeline->width - 1);
}

struct time_span timeline_cursor_span(const struct timeline_view *timeline)
{
    const int cell = timeline_cursor_cell(timeline);
    return (struct time_span){timeline_time_at(timeline, cell),
                              timeline_time_at(timeline, cell + 1)};
}

static void show(struct timeline_view *timeline, int64_t from_ns, int64_t span_ns)
{
    from_ns = CLAMP(from_ns, 0, timeline->length_ns - span_ns);
    timeline->shown = (struct time_span){from_ns, from_ns + span_ns};
}

void timeline_step(struct timeline_view *timeline, int cells)
{
    const int cell = timeline_cursor_cell(timeline) + cells,
              kept = CLAMP(cell, 0, timeline->width - 1);
    show(timeline, timeline_time_at(timeline, cell - kept),
         timeline->shown.to_ns - timeline->shown.from_ns);
    timeline->cursor_ns = timeline_time_at(timeline, kept + 0.5);
}

void timeline_reveal(struct timeline_view *timeline, int64_t time_ns)
{
    const int64_t span_ns = timeline->shown.to_ns - timeline->shown.from_ns;
    timeline->cursor_ns = time_ns;
    if (time_ns < timeline->shown.from_ns || time_ns >= timeline->shown.to_ns)
        show(timeline, time_ns - span_ns / 2, span_ns);
}

void timeline_frame(struct timeline_view *timeline, struct time_span span)
{
    enum { USUAL_WIDTH = 200 };
    const int64_t length_ns = span.to_ns - span.from_ns;
    const int64_t span_ns = MIN(
        MAX(2 * length_ns, USUAL_WIDTH * timeline->painter->shortest_cell_ns), timeline->length_ns);
    show(timeline, span.from_ns - (span_ns - length_ns) / 2, span_ns);
}

void timeline_point(struct timeline_view *timeline, int column)
{
    if (column >= timeline->left)
        timeline_step(timeline, column - timeline->left - timeline_cursor_cell(timeline));
}

void timeline_zoom(struct view *view)
{
    struct timeline_view *timeline = table_view_of(view)->timeline;
    const double factor = view->key == '+' ? 0.5 : 2;
    const double span_ns =
        MAX(cell_ns(timeline) * factor, (double)timeline->painter->shortest_cell_ns) *
        timeline->width;
    const int64_t kept_ns = (int64_t)MIN(span_ns + 0.5, (double)timeline->length_ns);
    show(timeline, timeline->cursor_ns - kept_ns / 2, MIN(kept_ns, timeline->length_ns));
}

void timeline_switch_tracks(struct view *view)
{
    struct table_view *table = table_view_of(view);
    table->timeline->by_cpu ^= true;
    table->user_chose = false;
    table_view_refill(table);
}

struct time_span timeline_range_after(const struct timeline_view *timeline, int key,
                                      struct time_span range)
{
    const struct time_span cursor = timeline_cursor_span(timeline);
    if (key == '[')
        return (struct time_span){cursor.from_ns,
                                  range.to_ns > cursor.from_ns ? range.to_ns : NEVER_NS};
    if (key == ']')
        return (struct time_span){range.from_ns < cursor.to_ns ? range.from_ns : 0, cursor.to_ns};
    return timeline->shown;
}

/* Enough to tell one cell from the next. */
static int decimals_of(const struct timeline_view *timeline)
{
    int decimals = 3;
    for (int64_t unit_ns = MILLISECOND_NS; unit_ns > 1 && cell_ns(timeline) < (double)unit_ns;
         unit_ns /= 10)
        decimals++;
    return decimals;
}

static void draw_axis(const struct timeline_view *timeline, struct canvas *canvas)
{
    struct canvas line = *canvas;
    canvas_title(canvas, "");
    canvas_printf(&line, STYLE_TITLES, "a cell is %s",
                  shown(value_rounded(cell_ns(timeline)), UNIT_DURATION).text);
    for (int cell = 0; cell + TICK_CELLS * 2 / 3 < timeline->width; cell += TICK_CELLS) {
        line.column = timeline->left + cell;
        canvas_printf(&line, STYLE_TITLES, "|%.*f s", decimals_of(timeline),
                      clock_seconds(timeline_time_at(timeline, cell)));
    }
}

static void draw_track(const struct timeline_view *timeline, struct canvas *canvas, const void *row,
                       const struct track_cell *cells, bool is_selected)
{
    struct canvas label = canvas_line(canvas, canvas->row, 0, timeline->left - 1);
    canvas_text(&label, is_selected ? STYLE_SELECTED : STYLE_PLAIN, timeline->painter->label(row));
    canvas->column = timeline->left;
    for (int i = 0; i < timeline->width; i++) {
        const enum style style =
            is_selected && i == timeline_cursor_cell(timeline) ? STYLE_SELECTED : cells[i].style;
        if (cells[i].mark || cells[i].height < 0)
            canvas_escaped(canvas, style, (char[]){(char)(cells[i].mark ?: ' '), '\0'});
        else
            meter_level(canvas, style, cells[i].height);
    }
    canvas_newline(canvas);
}

static void draw_ruler(const struct timeline_view *timeline, struct canvas *canvas)
{
    canvas_printf(canvas, STYLE_LABEL, "at %.*f s", MAX(decimals_of(timeline), 4),
                  clock_seconds(timeline_cursor_span(timeline).from_ns));
    canvas->column = timeline->left;
    for (int i = 0; i < timeline->width; i++) {
        const int64_t time_ns = timeline_time_at(timeline, i + 0.5);
        const bool is_chosen =
            time_ns >= timeline->chosen.from_ns && time_ns < timeline->chosen.to_ns;
        canvas_escaped(canvas, STYLE_LABEL,
                       i == timeline_cursor_cell(timeline) ? "^"
                       : is_chosen                         ? "="
                                                           : " ");
    }
    canvas_newline(canvas);
}

void timeline_draw(struct table_view *view, struct canvas *canvas)
{
    struct timeline_view *timeline = view->timeline;
    AUTO_BUFFER struct buffer description = {0};
    timeline->left = MIN(LABEL_CELLS, canvas->width / 3);
    timeline->width = MAX(canvas->width - timeline->left, 1);
    const size_t count = table_scroll(view, canvas, ROWS_BELOW), width = (size_t)timeline->width;
    if (!count) {
        canvas_paragraph(canvas, STYLE_FAINT, view->placeholder ?: "");
        return;
    }
    const struct line *lines = view->listing.lines.items + view->top;
    AUTO_FREE struct track_cell *cells = alloc_zeroed(count * width, sizeof *cells);
    timeline->painter->paint(view, lines, count, cells, &description);
    draw_axis(timeline, canvas);
    for (size_t i = 0; i < count; i++)
        draw_track(timeline, canvas, lines[i].row->data, cells + i * width,
                   view->top + i == view->selected);
    draw_ruler(timeline, canvas);
    canvas_paragraph(canvas, STYLE_PLAIN, buffer_text(&description));
}
