#include "tools/probe/answers.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "tui/text_view.h"

struct groups_view {
    struct table_view table;
    struct answers *answers;
};

static struct answers *answers_of(struct pipeline *pipeline)
{
    return CONTAINER_OF(pipeline, struct answers, pipeline);
}

static void fire(void *context, const struct firing *given)
{
    struct answers *answers = context;
    const bool had_guessed = answers->has_guessed;
    struct firing firing = *given;
    firing.has_guessed = &answers->has_guessed;
    if (answers->condition && condition_holds(answers->condition, &firing)) {
        if (answers->grouping)
            grouping_take(answers->grouping, &firing);
        else if (answers->print)
            answers->print(answers->context, &firing);
    }
    if (answers->has_guessed && !had_guessed)
        vec_push(&answers->warnings, alloc_text(GUESSED_SIGN_NOTICE));
}

static void take_named(void *context, const struct event *event)
{
    struct answers *answers = context;
    named_stacks_take(&answers->stacks, event);
    if (event->kind == EVENT_TIMED_SAMPLE)
        vec_push(&answers->waiting_stacks, (uint64_t)event->timed->stack);
}

static void take_hits(struct answers *answers, const struct trace_block *block)
{
    const size_t size = HIT_SIZE(answers->pairing.options->set->shape);
    size_t next = 0;
    for (size_t at = 0; at < block->size; at += size) {
        const struct hit *hit = (const void *)(block->bytes + at);
        const bool has_stack = hit->has_stack && next < answers->waiting_stacks.count;
        pairing_take(&answers->pairing, hit, block->time_ns,
                     has_stack ? answers->waiting_stacks.items[next++] : UINT64_MAX);
    }
    answers->waiting_stacks.count = 0;
}

static void take(struct pipeline *pipeline, const struct event *event)
{
    struct answers *answers = answers_of(pipeline);
    symbolizer_take(answers->symbolizer, event);
    if (event->kind == EVENT_SAMPLE)
        stack_interner_take(answers->interner, event);
    else if (event->kind == EVENT_JIT_MAP)
        symbolizer_refresh(answers->symbolizer);
    else if (event->kind == EVENT_HITS)
        take_hits(answers, &event->hits);
    else if (event->kind == EVENT_NOTICE)
        vec_push(&answers->warnings, alloc_text(event->text));
    else if (event->kind == EVENT_COST)
        answers->cost_ns = event->count;
    else if (event->kind == EVENT_READY)
        answers->began_ns = answers->latest_ns = event->time_ns;
    else if (event->kind == EVENT_CAUGHT_UP || event->kind == EVENT_TICKS)
        answers->latest_ns = event->time_ns;
    if (event->kind == EVENT_TICKS && pipeline->view)
        table_view_update(pipeline->view);
}

static struct answers *answers_in(struct table_view *view)
{
    return CONTAINER_OF(view, struct groups_view, table)->answers;
}

static void fill(struct table_view *view)
{
    group_table_fill(answers_in(view)->groups, &view->table);
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    const struct answers *answers = answers_in(view);
    const uint64_t total = answers->grouping->total,
                   missing = session_lost(answers->pipeline.session) + answers->grouping->ungrouped;
    pipeline_draw_header(&answers->pipeline, canvas);
    canvas_printf(canvas, STYLE_PLAIN, "%" PRIu64 " hit%s in %.0f s", total, plural(total),
                  clock_seconds(answers->latest_ns - answers->began_ns));
    if (missing)
        canvas_printf(canvas, STYLE_ALERT, "; %" PRIu64 " are in no row", missing);
    canvas_newline(canvas);
}

static void open_row(struct table_view *view, const void *row)
{
    AUTO_BUFFER struct buffer text = {0};
    group_write_alone(&text, answers_in(view)->groups, row);
    tui_push(view->view.tui, text_view_new("Details", buffer_text(&text)));
}

static void close_view(struct table_view *view)
{
    pipeline_detach_view(&answers_in(view)->pipeline);
    free(view);
}

static struct view *open_view(struct pipeline *pipeline)
{
    static const struct table_screen screen = {
        .fill = fill, .destroy = close_view, .draw_header = draw_header, .open = open_row};
    struct groups_view *view = NEW(struct groups_view, .answers = answers_of(pipeline));
    table_view_init(&view->table, &screen, &view->answers->groups->schema);
    view->table.sort[0] = view->answers->groups->order;
    view->table.placeholder = "No hit yet.";
    pipeline_attach_view(pipeline, &view->table);
    return &view->table.view;
}

static void destroy(struct pipeline *pipeline)
{
    struct answers *answers = answers_of(pipeline);
    pairing_free(&answers->pairing);
    stack_interner_free(answers->interner);
    symbolizer_free(answers->symbolizer);
    named_stacks_free(&answers->stacks);
    vec_free(&answers->waiting_stacks);
    warnings_free(&answers->warnings);
    free(answers);
}

struct answers *answers_new(const struct probe_options *options, const struct debug_search *search,
                            struct contexts *contexts)
{
    static const struct pipeline_class class = {"probe", .take = take, .open_view = open_view,
                                                .destroy = destroy};
    struct answers *answers = alloc_zeroed(1, sizeof *answers);
    pipeline_init(&answers->pipeline, &class);
    named_stacks_init(&answers->stacks);
    answers->pairing = (struct pairing){options, fire, answers, contexts};
    answers->symbolizer = symbolizer_new(search);
    answers->interner =
        stack_interner_new(answers->symbolizer, (struct event_sink){take_named, answers});
    return answers;
}
