#include "tools/screens/stacks.h"

#include "libcore/base/clock.h"
#include "libcore/tables/call_graph.h"

struct stacks_view {
    struct table_view table;
    struct stacks_feed *stacks;
    struct call_tree tree;
    struct buffer taken, doubts;
};

static void take(struct feed *feed, const struct event *event)
{
    struct stacks_feed *stacks = CONTAINER_OF(feed, struct stacks_feed, feed);
    if (event->kind == EVENT_MODULE)
        symbolizer_add_module(stacks->symbolizer, event->module);
    profile_take(&stacks->profile, event);
    if (feed->view && event->kind == EVENT_CAUGHT_UP)
        table_view_update(feed->view);
}

static struct stacks_view *screen_of(struct table_view *view)
{
    return CONTAINER_OF(view, struct stacks_view, table);
}

static void fill(struct table_view *view)
{
    struct stacks_view *screen = screen_of(view);
    const struct profile *profile = &screen->stacks->profile;
    call_tree_free(&screen->tree);
    screen->tree = call_tree_build(profile, symbolizer_namer(screen->stacks->symbolizer));
    call_graph_fill(&view->table, &screen->tree);
    screen->taken.size = screen->doubts.size = 0;
    profile_describe(&screen->taken, profile);
    profile_describe_doubts(&screen->doubts, profile);
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    struct stacks_view *screen = screen_of(view);
    feed_draw_header(&screen->stacks->feed, canvas);
    canvas_list(canvas, STYLE_PLAIN, buffer_text(&screen->taken));
    canvas_newline(canvas);
    if (screen->doubts.size)
        canvas_paragraph(canvas, STYLE_FAINT, buffer_text(&screen->doubts));
}

static void destroy_view(struct table_view *view)
{
    struct stacks_view *screen = screen_of(view);
    call_tree_free(&screen->tree);
    buffer_free(&screen->taken);
    buffer_free(&screen->doubts);
    feed_detach_view(&screen->stacks->feed);
    free(screen);
}

static struct view *open_view(struct feed *feed)
{
    static const struct table_screen screen = {
        .fill = fill, .draw_header = draw_header, .destroy = destroy_view};
    struct stacks_view *view =
        NEW(struct stacks_view, .stacks = CONTAINER_OF(feed, struct stacks_feed, feed));
    table_view_init(&view->table, &screen, &call_node_schema);
    view->table.sort[0] = call_graph_order();
    view->table.placeholder = "No sample yet.";
    feed_attach_view(feed, &view->table);
    return &view->table.view;
}

static void destroy(struct feed *feed)
{
    struct stacks_feed *stacks = CONTAINER_OF(feed, struct stacks_feed, feed);
    profile_free(&stacks->profile);
    symbolizer_free(stacks->symbolizer);
    free(stacks);
}

struct stacks_feed *stacks_feed_new(void)
{
    static const struct feed_class class = {
        "sample",
        {.subject = SUBJECT_STACKS, .interval_ns = MILLISECOND_NS, .duration_ns = 10 * SECOND_NS},
        take,
        open_view,
        destroy};
    struct stacks_feed *stacks = NEW(struct stacks_feed, .symbolizer = symbolizer_new());
    feed_init(&stacks->feed, &class);
    return stacks;
}
