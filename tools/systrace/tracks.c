/* The page with the timeline. A frame costs the same however many events it spans. */

#include "libcore/instruments/sched/model/lane.h"
#include "tools/systrace/browser.h"
#include "tui/meter.h"

/* Where several fall in one cell, the first in this list is drawn. */
static const struct {
    enum slice_kind kind;
    char letter;
    bool needs_length; /* it is left out where it is a very small part of a cell */
} letters[] = {
    {SLICE_SIGNPOST, '*'}, {SLICE_LOCK, 'L', true}, {SLICE_DISK, 'D', true},
    {SLICE_FAULT, 'f'},    {SLICE_CALL, 'c'},       {SLICE_INTERRUPT, 'i', true},
};

static const char *label_of(const void *row)
{
    const struct sched_track *track = row;
    struct buffer *text = getter_text();
    if (track->thread)
        thread_describe(text, "", track->trace, track->thread);
    else
        buffer_printf(text, "CPU %u", track->cpu);
    return buffer_text(text);
}

#define ROW_TYPE struct sched_track
GETTER(get_label, value_text(label_of(row)))

static const struct column columns[] = {
    {"track", "TRACK", "a thread or a CPU", get_label, UNIT_TEXT, 22, .flags = COLUMN_UNSORTED}};

const struct schema sched_track_schema = SCHEMA(columns);

/* Letters that would crowd out the states are left for a closer zoom. A bit for each of `letters`.
 */
static unsigned shown_letters(const struct timeline_view *axis, const struct sched_track *track)
{
    unsigned shown = 0;
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(letters); i++) {
        const index_list *list = &track->lane->activities[letters[i].kind];
        const size_t count = lane_count_before(track->trace, list, axis->shown.to_ns) -
                             lane_count_before(track->trace, list, axis->shown.from_ns);
        if (count && total + count <= (size_t)axis->width / 2) {
            shown |= 1U << i;
            total += letters[i].needs_length ? 0 : count;
        }
    }
    return shown;
}

static const struct slice *activity_in(const struct sched_track *track, unsigned shown,
                                       struct time_span cell, char *letter)
{
    for (size_t i = 0; i < COUNT_OF(letters); i++) {
        const index_list *list = &track->lane->activities[letters[i].kind];
        const int64_t shortest_ns = letters[i].needs_length ? (cell.to_ns - cell.from_ns) / 16 : 0;
        size_t next =
            shown >> i & 1 ? lane_count_before(track->trace, list, cell.from_ns) : list->count;
        for (const struct slice *activity;
             next < list->count &&
             (activity = lane_item(track->trace, list, next))->start_ns < cell.to_ns;
             next++) {
            if (slice_length_ns(activity) >= shortest_ns) {
                *letter = letters[i].letter;
                return activity;
            }
        }
    }
    return NULL;
}

/* The time in earlier cells of a track that they did not show. */
struct undrawn {
    int64_t runnable_ns; /* negative if they showed more */
    int64_t running_ns;
};

/*
 * A '~' fills its cell, so there is one for each cell's worth of waiting, in the cell where half of
 * that has come together. The running that it hides goes into the next bars, until the thread
 * blocks.
 */
static struct track_cell cell_of(const struct sched_track *track, const int64_t *state_ns,
                                 struct time_span cell, struct undrawn *undrawn)
{
    enum { LOWEST_BAR = 15 };
    const int64_t length_ns = cell.to_ns - cell.from_ns;
    undrawn->runnable_ns += state_ns[STATE_RUNNABLE];
    undrawn->running_ns += state_ns[STATE_RUNNING];
    if (!state_ns[STATE_RUNNING] && !state_ns[STATE_RUNNABLE])
        undrawn->running_ns = 0;
    if (state_ns[STATE_LOST] || (!track->thread && trace_index_gaps_in(track->trace, cell).count))
        return (struct track_cell){.style = STYLE_ALERT, .height = -1, .mark = '!'};
    if (state_ns[STATE_RUNNABLE] && 2 * undrawn->runnable_ns >= length_ns) {
        undrawn->runnable_ns -= length_ns;
        return (struct track_cell){.style = STYLE_WAITING, .height = -1, .mark = '~'};
    }
    const int64_t running_ns = state_ns[STATE_RUNNING] ? MIN(undrawn->running_ns, length_ns) : 0;
    undrawn->running_ns -= running_ns;
    if (running_ns)
        return (struct track_cell){
            .style = STYLE_ACTIVE,
            .height = MAX(100 * (double)running_ns / (double)length_ns, LOWEST_BAR)};
    if (state_ns[STATE_UNKNOWN] > state_ns[STATE_BLOCKED])
        return (struct track_cell){.style = STYLE_FAINT, .height = -1, .mark = '?'};
    return (struct track_cell){.style = STYLE_FAINT, .height = state_ns[STATE_BLOCKED] ? 0 : -1};
}

static void paint_track(const struct timeline_view *axis, const struct sched_track *track,
                        struct track_cell *cells)
{
    const unsigned shown = shown_letters(axis, track);
    struct undrawn undrawn = {0};
    struct lane_sums before = lane_sum_until(track->trace, track->lane, axis->shown.from_ns);
    for (int i = 0; i < axis->width; i++) {
        const struct time_span cell = {timeline_time_at(axis, i), timeline_time_at(axis, i + 1)};
        const struct lane_sums after = lane_sum_until(track->trace, track->lane, cell.to_ns);
        int64_t state_ns[THREAD_STATES];
        for (size_t state = 0; state < THREAD_STATES; state++)
            state_ns[state] = after.state_ns[state] - before.state_ns[state];
        cells[i] = cell_of(track, state_ns, cell, &undrawn);
        if (cells[i].mark != '!')
            activity_in(track, shown, cell, &cells[i].mark);
        before = after;
    }
}

const struct slice *sched_tracks_selected(const struct sched_browser *screen)
{
    const struct sched_track *track = table_view_selected(&screen->table);
    const struct timeline_view *axis = &screen->axis;
    if (!track)
        return NULL;
    if (screen->chosen_lane == track->lane && screen->chosen_ns == axis->cursor_ns)
        return screen->chosen;
    return activity_in(track, shown_letters(axis, track), timeline_cursor_span(axis), &(char){0})
               ?: lane_state_interval_at(track->trace, track->lane, axis->cursor_ns);
}

static void paint(struct table_view *view, const struct line *lines, size_t count,
                  struct track_cell *cells, struct buffer *description)
{
    const struct sched_browser *screen = sched_browser_of(&view->view);
    const struct trace_index *trace = screen->excerpt.trace;
    const struct slice *selected = sched_tracks_selected(screen);
    for (size_t i = 0; i < count; i++)
        paint_track(&screen->axis, lines[i].row->data, cells + i * (size_t)screen->axis.width);
    if (!selected)
        return;
    if (screen->axis.by_cpu) {
        thread_describe(description, "", trace, selected->thread);
        buffer_add_text(description, ": ");
    }
    buffer_add_text(description, slice_kind_name(selected));
    if (slice_length_ns(selected))
        buffer_printf(description, " for %s",
                      shown(value_integer(slice_length_ns(selected)), UNIT_DURATION).text);
    buffer_add_text(description, "  ");
    slice_describe(description, trace, selected);
    slice_describe_stack(description, trace, selected);
}

const struct timeline_painter sched_painter = {
    .label = label_of, .shortest_cell_ns = 10, .paint = paint};

void sched_tracks_draw_legend(struct canvas *canvas)
{
    meter_level(canvas, STYLE_ACTIVE, 100);
    canvas_text(canvas, STYLE_ACTIVE, " running ");
    canvas_text(canvas, STYLE_WAITING, "~ runnable ");
    meter_level(canvas, STYLE_FAINT, 0);
    canvas_text(canvas, STYLE_FAINT, " blocked  c call f fault * signpost L lock D disk i irq");
    canvas_newline(canvas);
}

void sched_tracks_fill(struct sched_browser *screen)
{
    const struct trace_index *trace = screen->excerpt.trace;
    const struct time_span span = screen->excerpt.span;
    screen->tracks.count = 0;
    screen->axis.chosen =
        span.from_ns || span.to_ns < trace->length_ns ? span : (struct time_span){0};
    for (uint32_t i = 0; screen->axis.by_cpu && i < trace->cpus.count; i++)
        vec_push(&screen->tracks,
                 (struct sched_track){.trace = trace, .lane = &trace->cpus.items[i], .cpu = i});
    for (uint32_t i = 1; !screen->axis.by_cpu && i < trace->threads.count; i++)
        if (screen->excerpt.picked[i])
            vec_push(&screen->tracks,
                     (struct sched_track){
                         .trace = trace, .lane = trace_index_thread(trace, i)->lane, .thread = i});
    vec_each (track, &screen->tracks)
        table_add(&screen->table.table, track, (uintptr_t)track->lane, 0);
}

static void choose(struct sched_browser *screen, const struct lane *lane, const struct slice *slice,
                   int64_t time_ns)
{
    screen->chosen = slice;
    screen->chosen_lane = lane;
    screen->chosen_ns = time_ns;
    timeline_reveal(&screen->axis, time_ns);
}

void sched_tracks_go_to(struct sched_browser *screen, const struct slice *slice, int64_t time_ns)
{
    const struct trace_index *trace = screen->excerpt.trace;
    const struct lane *own = trace_index_thread(trace, slice->thread)->lane;
    screen->axis.by_cpu = !own;
    if (own && !screen->excerpt.picked[slice->thread]) {
        screen->excerpt.picked[slice->thread] = true;
        screen->has_summary = false;
    }
    choose(screen, own ?: &trace->cpus.items[slice->cpu], slice, time_ns);
    *screen->table.filter = '\0';
    sched_browser_set_page(screen, PAGE_TIMELINE);
}

void sched_tracks_frame(struct sched_browser *screen, const struct slice *slice)
{
    const int64_t length_ns = slice_length_ns(slice) ?: 50 * MICROSECOND_NS;
    timeline_frame(&screen->axis, (struct time_span){slice->start_ns, slice->start_ns + length_ns});
    sched_tracks_go_to(screen, slice, slice->start_ns);
}

void sched_tracks_step(struct view *view)
{
    struct sched_browser *screen = sched_browser_of(view);
    const int step = view->key == 'n' ? 1 : -1;
    const struct sched_track *track = table_view_selected(&screen->table);
    const struct trace_index *trace = screen->excerpt.trace;
    if (!track)
        return;
    const struct slice *selected = sched_tracks_selected(screen);
    const size_t before =
        vec_partition(&trace->slices, i, trace->slices.items[i].start_ns < screen->axis.cursor_ns);
    const struct slice *next = lane_neighbour(
        trace, track->lane,
        selected ? (size_t)(selected - trace->slices.items) + (step > 0) : before, step);
    if (next)
        choose(screen, track->lane, next, next->start_ns);
}
