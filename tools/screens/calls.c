#include "tools/screens/calls.h"

#include "libcore/base/clock.h"
#include "libcore/tables/calls.h"
#include "tui/input.h"

struct calls_view {
    struct table_view table;
    struct calls_feed *calls;
    struct call_stats shown;
    bool by_thread;
};

static void take(struct feed *feed, const struct event *event)
{
    if (event->kind != EVENT_CENSUS)
        return;
    call_stats_update(&CONTAINER_OF(feed, struct calls_feed, feed)->stats, event);
    if (feed->view)
        table_view_update(feed->view);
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
    if (screen->by_thread)
        thread_calls_fill(&view->table, &screen->shown);
    else
        calls_fill(&view->table, &screen->shown);
    view->placeholder =
        screen->by_thread ? NULL : "No call has returned yet. Tab shows what each thread is in.";
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    const struct calls_view *screen = screen_of(view);
    const uint64_t lost = session_lost(screen->calls->feed.session);
    AUTO_BUFFER struct buffer totals = {0};
    feed_draw_header(&screen->calls->feed, canvas);
    calls_describe(&totals, &screen->shown, lost);
    canvas_list(canvas, lost ? STYLE_ALERT : STYLE_PLAIN, buffer_text(&totals));
    canvas_newline(canvas);
}

static void switch_rows(struct view *base)
{
    struct calls_view *screen = screen_of(table_view_of(base));
    screen->by_thread = !screen->by_thread;
    table_view_switch(&screen->table, screen->by_thread ? &thread_call_schema : &call_schema);
    if (!screen->by_thread)
        screen->table.sort[0] = screen->calls->order;
    table_view_refill(&screen->table);
}

static void destroy_view(struct table_view *view)
{
    struct calls_view *screen = screen_of(view);
    call_stats_free(&screen->shown);
    feed_detach_view(&screen->calls->feed);
    free(screen);
}

static struct view *open_view(struct feed *feed)
{
    static const struct binding bindings[] = {
        {INPUT_TAB, "calls/threads", "switch between the calls and the threads", switch_rows},
        {0},
    };
    static const struct table_screen screen = {
        .bindings = bindings, .fill = fill, .draw_header = draw_header, .destroy = destroy_view};
    struct calls_view *view =
        NEW(struct calls_view, .calls = CONTAINER_OF(feed, struct calls_feed, feed));
    table_view_init(&view->table, &screen, &call_schema);
    view->table.sort[0] = view->calls->order;
    feed_attach_view(feed, &view->table);
    return &view->table.view;
}

static void destroy(struct feed *feed)
{
    struct calls_feed *calls = CONTAINER_OF(feed, struct calls_feed, feed);
    call_stats_free(&calls->stats);
    free(calls);
}

struct calls_feed *calls_feed_new(void)
{
    static const struct feed_class class = {
        "scusage",
        {.subject = SUBJECT_CALL_TOTALS, .interval_ns = SECOND_NS},
        take,
        open_view,
        destroy};
    struct calls_feed *calls = NEW(struct calls_feed, .order = calls_default_order());
    feed_init(&calls->feed, &class);
    return calls;
}
