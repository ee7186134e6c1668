/* The page with the timeline, where a range is chosen for all the others. */

#include "libcore/profile/report/call_graph.h"
#include "tools/prof/pages.h"

enum { DESCRIBED_LOCATIONS = 12 };

static void describe(struct buffer *out, const struct sample_log *log, const struct track *track,
                     const struct bin *bin)
{
    const struct logged_sample *sample = bin->example;
    if (track->kind == TRACK_LOSSES)
        buffer_printf(out, "%.0f lost here", bin->running);
    if (!sample)
        return;
    buffer_printf(out, "%s %s in ", log->threads.items[sample->thread].name,
                  sample->is_blocked ? "blocked" : "running");
    struct location_walk walk = {.list = &log->stacks.list, .number = sample->stack};
    for (size_t count = 0; count < DESCRIBED_LOCATIONS && location_walk_next(&walk);) {
        /* A blocked thread's kernel frames are nearly always the same, so skip them. */
        if (sample->is_blocked && function_is_kernel(walk.location->function) &&
            walk.next < stack_list_get(walk.list, walk.number).depth)
            continue;
        buffer_add_text(out, count++ ? " < " : "");
        location_describe(out, walk.location);
    }
}

static struct track_cell cell_of(const struct timeline *timeline, const struct track *track,
                                 const struct bin *bin)
{
    if (track->kind == TRACK_LOSSES)
        return (struct track_cell){
            .style = STYLE_ALERT, .height = -1, .mark = bin->running > 0 ? '!' : 0};
    return (struct track_cell){.style = bin->running > bin->blocked ? STYLE_ACTIVE
                                        : bin->running > 0          ? STYLE_PLAIN
                                                                    : STYLE_FAINT,
                               .height =
                                   bin->example ? 100 * bin->depth / timeline->max_depth : -1};
}

static void paint(struct table_view *view, const struct line *lines, size_t count,
                  struct track_cell *cells, struct buffer *description)
{
    const struct prof_browser *screen = prof_browser_of(&view->view);
    const struct timeline_view *axis = &screen->axis;
    const size_t width = (size_t)axis->width, selected = view->selected - view->top;
    AUTO_VEC VEC(const struct track *) tracks = {0};
    for (size_t i = 0; i < count; i++)
        vec_push(&tracks, lines[i].row->data);
    AUTO_FREE struct bin *bins = timeline_bins(&screen->timeline, tracks.items, count,
                                               axis->shown.from_ns, axis->shown.to_ns, width);
    for (size_t i = 0; i < count * width; i++)
        cells[i] = cell_of(&screen->timeline, lines[i / width].row->data, &bins[i]);
    describe(description, &screen->loaded->log, lines[selected].row->data,
             &bins[selected * width + (size_t)timeline_cursor_cell(axis)]);
}

const struct timeline_painter track_painter = {
    .label = track_label, .shortest_cell_ns = 10 * MICROSECOND_NS, .paint = paint};

void tracks_fill(struct prof_browser *screen)
{
    const struct sample_log *log = &screen->loaded->log;
    const struct stack_filter *filter = &screen->browser.shape.filter;
    const struct sample_range *range = &filter->range;
    if (!log->started_ns) {
        screen->browser.table.placeholder = "Folded stacks and counted calls have no times.";
        return;
    }
    screen->timeline = timeline_build(log, filter, screen->axis.by_cpu);
    screen->axis.chosen = (struct time_span){range->from_ns, range->to_ns
                                                                 ?: range->from_ns ? INT64_MAX
                                                                                   : 0};
    vec_each (track, &screen->timeline.tracks)
        table_add(&screen->browser.table.table, track,
                  hash_mix(track->kind, track->thread ? track->thread->number : track->cpu), 0);
}

void tracks_choose_range(struct view *view)
{
    struct prof_browser *screen = prof_browser_of(view);
    struct sample_range *range = &tree_browser_change(&screen->browser)->filter.range;
    const struct time_span span = timeline_range_after(
        &screen->axis, view->key, (struct time_span){range->from_ns, range->to_ns});
    range->from_ns = span.from_ns;
    range->to_ns = span.to_ns < screen->axis.length_ns ? span.to_ns : 0;
    table_view_refill(table_view_of(view));
}
