#include "tools/sample/screen.h"

#include <inttypes.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/instruments/sampler/public.h"
#include "libcore/profile/report/call_graph.h"
#include "tools/common/tree_browser.h"

struct stacks_view {
    struct tree_browser browser;
    struct stacks_pipeline *stacks;
    struct buffer taken, warnings, shown;
};

static void take(struct pipeline *pipeline, const struct event *event)
{
    struct stacks_pipeline *stacks = CONTAINER_OF(pipeline, struct stacks_pipeline, pipeline);
    if (event->kind == EVENT_NOTICE && !strstr(buffer_text(&stacks->notices), event->text))
        buffer_printf(&stacks->notices, "%s\n", event->text);
    symbolizer_take(stacks->symbolizer, event);
    profile_take(&stacks->profile, event);
    if (pipeline->view && event->kind == EVENT_CAUGHT_UP)
        table_view_update(pipeline->view);
}

static void fill(struct table_view *view)
{
    struct stacks_view *screen = view->view.context;
    const struct profile *profile = &screen->stacks->profile;
    call_tree_free(&screen->browser.tree);
    symbolizer_refresh(screen->stacks->symbolizer);
    screen->browser.tree = call_tree_build(profile, symbolizer_namer(screen->stacks->symbolizer),
                                           &screen->browser.shape);
    call_graph_fill(&view->table, &screen->browser.tree);
    call_node_keep_lines(&view->columns, &screen->browser.tree);
    screen->taken.size = screen->warnings.size = screen->shown.size = 0;
    tree_shape_describe(&screen->shown, &screen->browser.shape);
    view->placeholder =
        profile->weight ? "No stack is left; u undoes the filters." : "No sample yet.";
    profile_describe(&screen->taken, profile);
    profile_describe_warnings(&screen->warnings, profile);
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    struct stacks_view *screen = view->view.context;
    pipeline_draw_header(&screen->stacks->pipeline, canvas);
    canvas_list(canvas, STYLE_PLAIN, buffer_text(&screen->taken));
    canvas_newline(canvas);
    if (screen->warnings.size)
        canvas_paragraph(canvas, STYLE_FAINT, buffer_text(&screen->warnings));
    if (screen->shown.size)
        canvas_paragraph(canvas, STYLE_LABEL, buffer_text(&screen->shown));
}

static void describe_node(struct buffer *out, const void *row)
{
    const struct call_node *node = row;
    buffer_printf(out, "%" PRIu64 " sample%s", node->cost.total.weight,
                  plural(node->cost.total.weight));
    tree_node_describe(out, node);
}

/* Top-down, bottom-up, flame graph, and round again. */
static void next_page(struct view *view)
{
    static const struct flame_rows flame = {
        .weight = tree_node_weight, .label = tree_node_label, .describe = describe_node};
    struct table_view *table = table_view_of(view);
    struct tree_shape *shape = &tree_browser_of(view)->shape;
    const bool was_top_down = !table->flame && !shape->inverts;
    table->flame = !table->flame && shape->inverts ? &flame : NULL;
    shape->inverts = was_top_down;
    table->user_chose = false;
    table_view_refill(table);
}

static const struct binding bindings[] = {
    {'\t', "view", "top-down, bottom-up, flame graph", next_page},
    TREE_BINDINGS,
    {'t', NULL, "only this thread", tree_pick_thread},
    {0},
};

static void destroy_view(struct table_view *view)
{
    struct stacks_view *screen = view->view.context;
    tree_browser_free(&screen->browser);
    buffer_free(&screen->taken);
    buffer_free(&screen->warnings);
    buffer_free(&screen->shown);
}

static struct table_view *open_view(struct pipeline *pipeline)
{
    static const struct table_screen screen = {
        .bindings = bindings, .fill = fill, .draw_header = draw_header, .destroy = destroy_view};
    struct stacks_view *view =
        NEW(struct stacks_view, .stacks = CONTAINER_OF(pipeline, struct stacks_pipeline, pipeline));
    table_view_init(&view->browser.table, &screen, &call_node_schema, view);
    view->browser.table.sort[0] = call_graph_order();
    tree_browser_set_shape(&view->browser, view->stacks->first_shape);
    return &view->browser.table;
}

static void destroy(struct pipeline *pipeline)
{
    struct stacks_pipeline *stacks = CONTAINER_OF(pipeline, struct stacks_pipeline, pipeline);
    profile_free(&stacks->profile);
    symbolizer_free(stacks->symbolizer);
    buffer_free(&stacks->notices);
    free(stacks);
}

struct stacks_pipeline *stacks_pipeline_new(const struct debug_search *search)
{
    static const struct pipeline_class class = {.title = "sample",
                                                .request = {.stream_type = STREAM_STACKS,
                                                            .source = &perf_source,
                                                            .interval_ns = MILLISECOND_NS,
                                                            .duration_ns = 10 * SECOND_NS},
                                                .take = take,
                                                .open_view = open_view,
                                                .destroy = destroy};
    return NEW(struct stacks_pipeline, .pipeline.class = &class,
               .symbolizer = symbolizer_new(search));
}
