#include "tools/scusage/screen.h"

#include "libcore/base/clock.h"
#include "libcore/instruments/syscalls/public.h"
#include "tui/input.h"
#include "tui/text_view.h"

struct calls_view {
    struct table_view table;
    struct calls_pipeline *calls;
    struct call_stats shown;
    bool by_thread;
};

static void update_details(const struct calls_pipeline *calls)
{
    AUTO_BUFFER struct buffer text = {0};
    call_write_details(&text, &calls->stats.calls.items[calls->detailed_call]);
    text_view_set(calls->details, buffer_text(&text));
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
        update_details(calls);
}

uint64_t calls_pipeline_lost(const struct calls_pipeline *calls)
{
    return calls->pipeline.session->lost - calls->lost_before_reset;
}

static void fill(struct table_view *view)
{
    struct calls_view *screen = view->view.context;
    if (!view->view.paused)
        call_stats_copy(&screen->shown, &screen->calls->stats);
    (screen->by_thread ? thread_calls_fill : calls_fill)(&view->table, &screen->shown,
                                                         screen->calls->style.hides_idle);
    view->placeholder =
        screen->by_thread ? NULL : "No call has returned yet. Tab shows what each thread is in.";
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    const struct calls_view *screen = view->view.context;
    const struct calls_pipeline *calls = screen->calls;
    const uint64_t lost = calls_pipeline_lost(calls);
    AUTO_BUFFER struct buffer text = {0};
    pipeline_draw_header(&calls->pipeline, canvas);
    calls_describe(&text, &screen->shown, lost, calls->style.hides_idle);
    for (char *rest = buffer_text(&text), *line; (line = strsep(&rest, "\n")) && rest;) {
        canvas_list(canvas, lost && line == text.data ? STYLE_ALERT : STYLE_PLAIN, line);
        canvas_newline(canvas);
    }
}

static void switch_rows(struct view *base)
{
    struct calls_view *screen = base->context;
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
    struct calls_view *screen = base->context;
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
    struct calls_view *screen = base->context;
    screen->calls->style.hides_idle ^= true;
    table_view_refill(&screen->table);
}

static void reset(struct view *base)
{
    const struct calls_view *screen = base->context;
    struct calls_pipeline *calls = screen->calls;
    call_stats_reset(&calls->stats);
    calls->lost_before_reset = calls->pipeline.session->lost;
    base->paused = false;
    table_view_refill(table_view_of(base));
    tui_message(base->tui, STYLE_PLAIN, "counting afresh");
}

static void forget_details(void *context)
{
    struct calls_pipeline *calls = context;
    calls->details = NULL;
}

static void open_row(struct table_view *view, const void *row)
{
    struct calls_view *screen = view->view.context;
    if (screen->by_thread) {
        const struct thread_call *thread = row;
        tui_message(view->view.tui, STYLE_PLAIN, "%s %s %s", thread->call ?: "in no call",
                    thread->path ?: "", thread->endpoints ?: "");
        return;
    }
    struct calls_pipeline *calls = screen->calls;
    calls->detailed_call = (size_t)((const struct call_row *)row - screen->shown.calls.items);
    calls->details = text_view_new("scusage", "")->context;
    calls->details->view.closed = (struct callback){forget_details, calls};
    tui_push(view->view.tui, &calls->details->view);
    update_details(calls);
}

static void destroy_view(struct table_view *view)
{
    struct calls_view *screen = view->view.context;
    call_stats_free(&screen->shown);
}

static struct table_view *open_view(struct pipeline *pipeline)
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
    table_view_init(&view->table, &screen, &call_schema, view);
    view->table.sort[0] = view->calls->style.order;
    return &view->table;
}

static void destroy(struct pipeline *pipeline)
{
    struct calls_pipeline *calls = CONTAINER_OF(pipeline, struct calls_pipeline, pipeline);
    call_stats_free(&calls->stats);
    free(calls);
}

struct calls_pipeline *calls_pipeline_new(void)
{
    static const struct pipeline_class class = {.title = "scusage",
                                                .request = {.stream_type = STREAM_CALL_TOTALS,
                                                            .source = &bpf_source,
                                                            .interval_ns = SECOND_NS},
                                                .take = take,
                                                .open_view = open_view,
                                                .destroy = destroy};
    return NEW(struct calls_pipeline, .pipeline.class = &class,
               .style.order = calls_default_order());
}
