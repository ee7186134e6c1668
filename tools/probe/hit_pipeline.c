#include "tools/probe/hit_pipeline.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "tui/text_view.h"

struct groups_view {
    struct table_view table;
    struct hit_pipeline *hits;
};

static struct hit_pipeline *hit_pipeline_of(struct pipeline *pipeline)
{
    return CONTAINER_OF(pipeline, struct hit_pipeline, pipeline);
}

static void emit(void *context, const struct paired_hit *given)
{
    struct hit_pipeline *hits = context;
    const bool had_guessed = hits->has_guessed;
    struct paired_hit paired = *given;
    paired.has_guessed = &hits->has_guessed;
    if (hits->condition && condition_holds(hits->condition, &paired)) {
        if (hits->grouping)
            grouping_take(hits->grouping, &paired);
        else if (hits->print)
            hits->print(hits->context, &paired);
    }
    if (hits->has_guessed && !had_guessed)
        vec_push(&hits->warnings, alloc_text(GUESSED_SIGN_NOTICE));
}

static void take_named(void *context, const struct event *event)
{
    struct hit_pipeline *hits = context;
    named_stacks_take(&hits->stacks, event);
    if (event->kind == EVENT_TIMED_SAMPLE)
        vec_push(&hits->waiting_stacks, (uint64_t)event->timed->stack);
}

static void take_hits(struct hit_pipeline *hits, const struct trace_block *block)
{
    const size_t size = HIT_SIZE(hits->pairing.options->set->shape);
    size_t next = 0;
    for (size_t at = 0; at < block->size; at += size) {
        const struct hit *hit = (const void *)(block->bytes + at);
        const bool has_stack = hit->has_stack && next < hits->waiting_stacks.count;
        pairing_take(&hits->pairing, hit, block->time_ns,
                     has_stack ? hits->waiting_stacks.items[next++] : UINT64_MAX);
    }
    hits->waiting_stacks.count = 0;
}

/* Stacks that differ only in frames that are not shown are to be one key. */
static void take_stack(struct hit_pipeline *hits, struct event event)
{
    hits->shown_frames.count = 0;
    for (size_t i = 0; i < event.sample.depth; i++)
        if (hits->stacks.list.shows_interpreter || !event.sample.frames[i].is_interpreter)
            vec_push(&hits->shown_frames, event.sample.frames[i]);
    event.sample.frames = hits->shown_frames.items;
    event.sample.depth = hits->shown_frames.count;
    stack_interner_take(hits->interner, &event);
}

static void take(struct pipeline *pipeline, const struct event *event)
{
    struct hit_pipeline *hits = hit_pipeline_of(pipeline);
    symbolizer_take(hits->symbolizer, event);
    if (event->kind == EVENT_SAMPLE)
        take_stack(hits, *event);
    else if (event->kind == EVENT_JIT_MAP)
        symbolizer_refresh(hits->symbolizer);
    else if (event->kind == EVENT_HITS)
        take_hits(hits, &event->hits);
    else if (event->kind == EVENT_NOTICE)
        vec_push(&hits->warnings, alloc_text(event->text));
    else if (event->kind == EVENT_COST)
        hits->cost_ns = event->count;
    else if (event->kind == EVENT_READY)
        hits->began_ns = hits->latest_ns = event->time_ns;
    else if (event->kind == EVENT_CAUGHT_UP || event->kind == EVENT_TICKS)
        hits->latest_ns = event->time_ns;
    if (event->kind == EVENT_TICKS && pipeline->view)
        table_view_update(pipeline->view);
}

static struct hit_pipeline *pipeline_of_view(struct table_view *view)
{
    return CONTAINER_OF(view, struct groups_view, table)->hits;
}

static void fill(struct table_view *view)
{
    group_table_fill(pipeline_of_view(view)->groups, &view->table);
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    const struct hit_pipeline *hits = pipeline_of_view(view);
    const uint64_t total = hits->grouping->total,
                   missing = hits->pipeline.session->lost + hits->grouping->ungrouped;
    pipeline_draw_header(&hits->pipeline, canvas);
    canvas_printf(canvas, STYLE_PLAIN, "%" PRIu64 " hit%s in %.0f s", total, plural(total),
                  clock_seconds(hits->latest_ns - hits->began_ns));
    if (missing)
        canvas_printf(canvas, STYLE_ALERT, "; %" PRIu64 " are in no row", missing);
    canvas_newline(canvas);
}

static void open_row(struct table_view *view, const void *row)
{
    AUTO_BUFFER struct buffer text = {0};
    group_write_alone(&text, pipeline_of_view(view)->groups, row);
    tui_push(view->view.tui, text_view_new("Details", buffer_text(&text)));
}

static struct table_view *open_view(struct pipeline *pipeline)
{
    static const struct table_screen screen = {
        .fill = fill, .draw_header = draw_header, .open = open_row};
    struct groups_view *view = NEW(struct groups_view, .hits = hit_pipeline_of(pipeline));
    table_view_init(&view->table, &screen, &view->hits->groups->schema, view);
    view->table.sort[0] = view->hits->groups->order;
    view->table.placeholder = "No hit yet.";
    return &view->table;
}

static void destroy(struct pipeline *pipeline)
{
    struct hit_pipeline *hits = hit_pipeline_of(pipeline);
    pairing_free(&hits->pairing);
    stack_interner_free(hits->interner);
    symbolizer_free(hits->symbolizer);
    named_stacks_free(&hits->stacks);
    vec_free(&hits->shown_frames);
    vec_free(&hits->waiting_stacks);
    vec_free_all(&hits->warnings);
    free(hits);
}

struct hit_pipeline *hit_pipeline_new(const struct probe_options *options,
                                      const struct debug_search *search, struct call_counts *counts)
{
    static const struct pipeline_class class = {
        .title = "probe", .take = take, .open_view = open_view, .destroy = destroy};
    struct hit_pipeline *hits = NEW(struct hit_pipeline, .pipeline.class = &class);
    named_stacks_init(&hits->stacks);
    hits->pairing =
        (struct pairing){.options = options, .emit = emit, .context = hits, .counts = counts};
    hits->symbolizer = symbolizer_new(search);
    hits->interner = stack_interner_new(hits->symbolizer, (struct event_sink){take_named, hits});
    return hits;
}
