#include "tools/screens/stacks.h"

#include <inttypes.h>
#include <stdio.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/tables/call_graph.h"
#include "tui/tui.h"

struct stacks_view {
    struct table_view table;
    struct stacks_feed *stacks;
    struct call_tree tree;
    struct tree_shape shape;
    struct intern_pool patterns;
    struct buffer taken, doubts, shown;
};

static void take(struct feed *feed, const struct event *event)
{
    struct stacks_feed *stacks = CONTAINER_OF(feed, struct stacks_feed, feed);
    if (event->kind == EVENT_NOTICE && !strstr(buffer_text(&stacks->notices), event->text))
        buffer_printf(&stacks->notices, "%s\n", event->text);
    symbolizer_take(stacks->symbolizer, event);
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
    symbolizer_refresh(screen->stacks->symbolizer);
    screen->tree =
        call_tree_build(profile, symbolizer_namer(screen->stacks->symbolizer), &screen->shape);
    call_graph_fill(&view->table, &screen->tree);
    screen->taken.size = screen->doubts.size = screen->shown.size = 0;
    tree_shape_describe(&screen->shown, &screen->shape);
    view->placeholder =
        profile->weight ? "No stack is left; u undoes the filters." : "No sample yet.";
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
    if (screen->shown.size)
        canvas_paragraph(canvas, STYLE_LABEL, buffer_text(&screen->shown));
}

static uint64_t node_weight(const void *row)
{
    return ((const struct call_node *)row)->total;
}

static const char *node_label(const void *row)
{
    return call_node_label(row);
}

static void describe_node(struct buffer *out, const void *row)
{
    const struct call_node *node = row;
    const struct module *module = node->place ? node->place->function->module : NULL;
    buffer_printf(out, "%" PRIu64 " sample%s, %.1f%%  %s", node->total, plural(node->total),
                  100.0 * (double)node->total / (double)MAX(node->group->first.weight, 1),
                  call_node_label(node));
    if (module)
        buffer_printf(out, "  (in %s)", text_base_name(module->path));
}

static struct tree_shape *shape_of(struct view *view)
{
    return &screen_of(table_view_of(view))->shape;
}

/* Top-down, bottom-up, flame graph, and round again. */
static void next_page(struct view *view)
{
    static const struct flame_rows flame = {node_weight, node_label, describe_node};
    struct table_view *table = table_view_of(view);
    struct tree_shape *shape = shape_of(view);
    const bool was_top_down = !table->flame && !shape->inverts;
    table->flame = !table->flame && shape->inverts ? &flame : NULL;
    shape->inverts = was_top_down;
    table->user_chose = false;
    table_view_refill(table);
}

static void toggle_inversion(struct view *view)
{
    shape_of(view)->inverts ^= true;
    table_view_refill(table_view_of(view));
}

static void toggle_recursion(struct view *view)
{
    shape_of(view)->lens.collapses_recursion ^= true;
    table_view_refill(table_view_of(view));
}

static void prune_more(struct view *view)
{
    double *percent = &shape_of(view)->prune_percent;
    *percent = *percent < 1 ? 1 : *percent < 5 ? 5 : 0;
    table_view_refill(table_view_of(view));
}

static void add_pattern(struct view *view, pattern_list *patterns, const char *pattern)
{
    struct table_view *table = table_view_of(view);
    if (!pattern) {
        tui_message(view->tui, STYLE_PLAIN, "select a function that has a name");
        return;
    }
    vec_push(patterns, intern_text(&screen_of(table)->patterns, pattern));
    table->user_chose = false;
    table_view_refill(table);
}

static const struct function *selected_function(struct view *view)
{
    static const struct function none = {0};
    const struct call_node *node = table_view_selected(table_view_of(view));
    return node && node->place ? node->place->function : &none;
}

static void focus(struct view *view)
{
    pattern_list *patterns = &shape_of(view)->lens.focus;
    patterns->count = selected_function(view)->name ? 0 : patterns->count;
    add_pattern(view, patterns, selected_function(view)->name);
}

static void exclude(struct view *view)
{
    add_pattern(view, &shape_of(view)->lens.exclude, selected_function(view)->name);
}

static void charge_function(struct view *view)
{
    add_pattern(view, &shape_of(view)->lens.charge, selected_function(view)->name);
}

static void charge_library(struct view *view)
{
    const struct module *module = selected_function(view)->module;
    add_pattern(view, &shape_of(view)->lens.charge, module ? text_base_name(module->path) : NULL);
}

static void pick_thread(struct view *view)
{
    const struct call_node *node = table_view_selected(table_view_of(view));
    char id[16];
    if (!node)
        return;
    snprintf(id, sizeof id, "%d", node->group->first.tid);
    shape_of(view)->lens.threads.count = 0;
    add_pattern(view, &shape_of(view)->lens.threads, id);
}

static void undo_filters(struct view *view)
{
    struct tree_shape *shape = shape_of(view);
    lens_free(&shape->lens);
    *shape = (struct tree_shape){.inverts = shape->inverts};
    table_view_refill(table_view_of(view));
}

static const struct binding bindings[] = {
    {'\t', "view", "top-down, bottom-up, flame graph", next_page},
    {'f', "focus", "only this function, and what it calls", focus},
    {'x', "exclude", "leave out stacks with this function", exclude},
    {'u', "undo", "undo all of these filters", undo_filters},
    {'c', NULL, "charge this function to its callers", charge_function},
    {'C', NULL, "charge its library to its callers", charge_library},
    {'t', NULL, "only this thread", pick_thread},
    {'i', NULL, "invert the stacks", toggle_inversion},
    {'r', NULL, "collapse recursion", toggle_recursion},
    {'P', NULL, "prune calls under 1%, under 5%, or none", prune_more},
    {0},
};

static pattern_list copy_patterns(const pattern_list *patterns)
{
    pattern_list copy = {0};
    vec_each (pattern, patterns)
        vec_push(&copy, *pattern);
    return copy;
}

static void copy_shape(struct tree_shape *copy, const struct tree_shape *shape)
{
    *copy = *shape;
    copy->lens.threads = copy_patterns(&shape->lens.threads);
    copy->lens.focus = copy_patterns(&shape->lens.focus);
    copy->lens.exclude = copy_patterns(&shape->lens.exclude);
    copy->lens.charge = copy_patterns(&shape->lens.charge);
}

static void destroy_view(struct table_view *view)
{
    struct stacks_view *screen = screen_of(view);
    call_tree_free(&screen->tree);
    buffer_free(&screen->taken);
    buffer_free(&screen->doubts);
    buffer_free(&screen->shown);
    lens_free(&screen->shape.lens);
    intern_free(&screen->patterns);
    feed_detach_view(&screen->stacks->feed);
    free(screen);
}

static struct view *open_view(struct feed *feed)
{
    static const struct table_screen screen = {
        .bindings = bindings, .fill = fill, .draw_header = draw_header, .destroy = destroy_view};
    struct stacks_view *view =
        NEW(struct stacks_view, .stacks = CONTAINER_OF(feed, struct stacks_feed, feed));
    table_view_init(&view->table, &screen, &call_node_schema);
    view->table.sort[0] = call_graph_order();
    copy_shape(&view->shape, view->stacks->first_shape ?: &(struct tree_shape){0});
    feed_attach_view(feed, &view->table);
    return &view->table.view;
}

static void destroy(struct feed *feed)
{
    struct stacks_feed *stacks = CONTAINER_OF(feed, struct stacks_feed, feed);
    profile_free(&stacks->profile);
    symbolizer_free(stacks->symbolizer);
    buffer_free(&stacks->notices);
    free(stacks);
}

struct stacks_feed *stacks_feed_new(const struct debug_search *search)
{
    static const struct feed_class class = {
        "sample",
        {.subject = SUBJECT_STACKS, .interval_ns = MILLISECOND_NS, .duration_ns = 10 * SECOND_NS},
        take,
        open_view,
        destroy};
    struct stacks_feed *stacks = NEW(struct stacks_feed, .symbolizer = symbolizer_new(search));
    feed_init(&stacks->feed, &class);
    return stacks;
}
