#include "tools/scusage/screen.h"

#include "libcore/base/clock.h"
#include "tui/input.h"
#include "tui/text_view.h"

struct calls_view {
    struct table_view table;
    struct calls_pipeline *calls;
    struct call_stats shown;
    bool by_thread;
};

struct call_details {
    struct text_view text;
    struct calls_pipeline *calls;
    size_t index;
};

static void update_details(struct call_details *details)
{
    AUTO_BUFFER struct buffer text = {0};
    call_write_details(&text, &details->calls->stats.calls.items[details->index]);
    text_view_set(&details->text, buffer_text(&text));
}

static void take(struct pipeline *pipeline, const struct event *event)
{
    struct calls_pipeline *calls = CONTAINER_OF(pipeline, struct calls_pipeline, pipeline);
    if (event->kind != EVENT_TOTALS)
        return;
    call_stats_update(&calls->stats, event->syscall_totals);
    if (pipeline->view)
        table_view_update(pipeline->view);
    if (calls->details)
        update_details(calls->details);
}

uint64_t calls_pipeline_lost(const struct calls_pipeline *calls)
{
    return session_lost(calls->pipeline.session) - calls->lost_before_reset;
}

static struct calls_view *screen_of(struct table_view *view)
{
    return CONTAINER_OF(view, struct calls_view, table);
}

static void fill(struct table_view *view)
{
    struct calls_view *screen = screen_of(view);
    if (!view->view.paused)
        call_stats_copy(&screen->shown, &screen->calls->stats);
    (screen->by_thread ? thread_calls_fill : calls_fill)(&view->table, &screen->shown,
                                                         screen->calls->style.hides_idle);
    view->placeholder =
        screen->by_thread ? NULL : "No call has returned yet. Tab shows what each thread is in.";
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    const struct calls_view *screen = screen_of(view);
    const struct calls_pipeline *calls = screen->calls;
    const uint64_t lost = calls_pipeline_lost(calls);
    AUTO_BUFFER struct buffer text = {0};
    pipeline_draw_header(&calls->pipeline, canvas);
    for (size_t line = 0;
         calls_describe(&text, line, &screen->shown, lost, calls->style.hides_idle);
         line++, text.size = 0) {
        canvas_list(canvas, lost && line == 0 ? STYLE_ALERT : STYLE_PLAIN, buffer_text(&text));
        canvas_newline(canvas);
    }
}

static void switch_rows(struct view *base)
{
    struct calls_view *screen = screen_of(table_view_of(base));
    if (!screen->by_thread)
        screen->calls->style.order = screen->table.sort[0];
    screen->by_thread = !screen->by_thread;
    table_view_switch(&screen->table, screen->by_thread ? &thread_call_schema : &call_schema);
    if (!screen->by_thread)
        screen->table.sort[0] = screen->calls->style.order;
    table_view_refill(&screen->table);
}

static void switch_order(struct view *base)
{
    struct calls_view *screen = screen_of(table_view_of(base));
    if (screen->by_thread)
        switch_rows(base);
    const bool by_time = screen->table.sort[0].column == calls_default_order().column;
    screen->table.sort[0] =
        by_time ? sort_key_natural(schema_column(&call_schema, "total_ns")) : calls_default_order();
    screen->calls->style.order = screen->table.sort[0];
    table_view_refill(&screen->table);
    tui_message(base->tui, STYLE_PLAIN, "sorted by %s", by_time ? "time, CPU and wait" : "count");
}

static void toggle_idle(struct view *base)
{
    screen_of(table_view_of(base))->calls->style.hides_idle ^= true;
    table_view_refill(table_view_of(base));
}

static void reset(struct view *base)
{
    struct calls_pipeline *calls = screen_of(table_view_of(base))->calls;
    call_stats_reset(&calls->stats);
    calls->lost_before_reset = session_lost(calls->pipeline.session);
    base->paused = false;
    table_view_refill(table_view_of(base));
    tui_message(base->tui, STYLE_PLAIN, "counting afresh");
}

static void destroy_details(struct text_view *view)
{
    struct call_details *details = CONTAINER_OF(view, struct call_details, text);
    details->calls->details = NULL;
    free(details);
}

static void open_row(struct table_view *view, const void *row)
{
    struct calls_view *screen = screen_of(view);
    if (screen->by_thread) {
        const struct thread_call *thread = row;
        tui_message(view->view.tui, STYLE_PLAIN, "%s %s %s", thread->call ?: "in no call",
                    thread->path ?: "", thread->endpoints ?: "");
        return;
    }
    struct call_details *details =
        NEW(struct call_details, .calls = screen->calls,
            .index = (size_t)((const struct call_row *)row - screen->shown.calls.items));
    text_view_init(&details->text, "scusage", destroy_details);
    screen->calls->details = details;
    tui_push(view->view.tui, &details->text.view);
    update_details(details);
}

static void destroy_view(struct table_view *view)
{
    struct calls_view *screen = screen_of(view);
    call_stats_free(&screen->shown);
    pipeline_detach_view(&screen->calls->pipeline);
    free(screen);
}

static struct view *open_view(struct pipeline *pipeline)
{
    static const struct binding bindings[] = {
        {INPUT_TAB, "calls/threads", "switch between the calls and the threads", switch_rows},
        {'t', "time/count", "sort the calls by their total time, or by count", switch_order},
        {'i', "idle", "hide or show idle threads, and the calls in which threads idle",
         toggle_idle},
        {'r', "reset", "count afresh from now", reset},
        {0},
    };
    static const struct table_screen screen = {.bindings = bindings,
                                               .fill = fill,
                                               .draw_header = draw_header,
                                               .open = open_row,
                                               .destroy = destroy_view};
    struct calls_view *view =
        NEW(struct calls_view, .calls = CONTAINER_OF(pipeline, struct calls_pipeline, pipeline));
    table_view_init(&view->table, &screen, &call_schema);
    view->table.sort[0] = view->calls->style.order;
    pipeline_attach_view(pipeline, &view->table);
    return &view->table.view;
}

static void destroy(struct pipeline *pipeline)
{
    struct calls_pipeline *calls = CONTAINER_OF(pipeline, struct calls_pipeline, pipeline);
    call_stats_free(&calls->stats);
    free(calls);
}

struct calls_pipeline *calls_pipeline_new(void)
{
    static const struct pipeline_class class = {
        .title = "scusage",
        .request = {.stream_type = STREAM_CALL_TOTALS, .interval_ns = SECOND_NS},
        .take = take,
        .open_view = open_view,
        .destroy = destroy};
    struct calls_pipeline *calls = NEW(struct calls_pipeline, .style.order = calls_default_order());
    pipeline_init(&calls->pipeline, &class);
    return calls;
}
