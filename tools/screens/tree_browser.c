#include "tools/screens/tree_browser.h"

#include <stdio.h>

#include "libcore/base/text.h"
#include "libcore/tables/call_graph.h"
#include "tui/tui.h"

static pattern_list copy_patterns(const pattern_list *patterns)
{
    pattern_list copy = {0};
    vec_each (pattern, patterns)
        vec_push(&copy, *pattern);
    return copy;
}

void tree_browser_set_shape(struct tree_browser *browser, const struct tree_shape *shape)
{
    struct tree_shape *copy = &browser->shape;
    if (!shape)
        return;
    *copy = *shape;
    copy->lens.threads = copy_patterns(&shape->lens.threads);
    copy->lens.focus = copy_patterns(&shape->lens.focus);
    copy->lens.exclude = copy_patterns(&shape->lens.exclude);
    copy->lens.charge = copy_patterns(&shape->lens.charge);
}

void tree_browser_free(struct tree_browser *browser)
{
    call_tree_free(&browser->tree);
    lens_free(&browser->shape.lens);
    intern_free(&browser->patterns);
}

const struct call_node *tree_browser_selected(const struct tree_browser *browser)
{
    return browser->tree.nodes.count ? table_view_selected(&browser->table) : NULL;
}

uint64_t tree_node_weight(const void *node)
{
    return ((const struct call_node *)node)->total;
}

const char *tree_node_label(const void *node)
{
    return call_node_label(node);
}

void tree_node_describe(struct buffer *out, const struct call_node *node)
{
    const struct module *module = node->place ? node->place->function->module : NULL;
    buffer_printf(out, ", %.1f%%  %s",
                  100.0 * (double)node->total / (double)MAX(node->group->first.weight, 1),
                  call_node_label(node));
    if (module)
        buffer_printf(out, "  (in %s)", text_base_name(module->path));
}

static struct tree_shape *shape_of(struct view *view)
{
    return &tree_browser_of(view)->shape;
}

void tree_invert(struct view *view)
{
    shape_of(view)->inverts ^= true;
    table_view_refill(table_view_of(view));
}

void tree_collapse(struct view *view)
{
    shape_of(view)->lens.collapses_recursion ^= true;
    table_view_refill(table_view_of(view));
}

void tree_prune(struct view *view)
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
    vec_push(patterns, intern_text(&tree_browser_of(view)->patterns, pattern));
    table->user_chose = false;
    table_view_refill(table);
}

static const struct function *selected_function(struct view *view)
{
    static const struct function none = {0};
    const struct call_node *node = tree_browser_selected(tree_browser_of(view));
    return node && node->place ? node->place->function : &none;
}

void tree_focus(struct view *view)
{
    pattern_list *patterns = &shape_of(view)->lens.focus;
    patterns->count = selected_function(view)->name ? 0 : patterns->count;
    add_pattern(view, patterns, selected_function(view)->name);
}

void tree_exclude(struct view *view)
{
    add_pattern(view, &shape_of(view)->lens.exclude, selected_function(view)->name);
}

void tree_charge_function(struct view *view)
{
    add_pattern(view, &shape_of(view)->lens.charge, selected_function(view)->name);
}

void tree_charge_library(struct view *view)
{
    const struct module *module = selected_function(view)->module;
    add_pattern(view, &shape_of(view)->lens.charge, module ? text_base_name(module->path) : NULL);
}

void tree_pick_thread(struct view *view)
{
    const struct call_node *node = tree_browser_selected(tree_browser_of(view));
    char id[16];
    if (!node)
        return;
    snprintf(id, sizeof id, "%d", node->group->first.tid);
    shape_of(view)->lens.threads.count = 0;
    add_pattern(view, &shape_of(view)->lens.threads, id);
}

void tree_undo(struct view *view)
{
    struct tree_shape *shape = shape_of(view);
    lens_free(&shape->lens);
    *shape = (struct tree_shape){.inverts = shape->inverts};
    table_view_refill(table_view_of(view));
}
