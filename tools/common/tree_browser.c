#include "tools/common/tree_browser.h"

#include <stdio.h>

#include "libcore/base/text.h"
#include "libcore/profile/report/call_graph.h"
#include "tui/tui.h"

void tree_browser_set_shape(struct tree_browser *browser, const struct tree_shape *shape)
{
    if (!shape)
        return;
    browser->shape = *shape;
    browser->shape.filter = stack_filter_copy(&shape->filter);
}

struct tree_shape *tree_browser_change(struct tree_browser *browser)
{
    vec_push(&browser->history, browser->shape)->filter = stack_filter_copy(&browser->shape.filter);
    return &browser->shape;
}

void tree_browser_pick_id(struct tree_browser *browser, pattern_list *patterns, pid_t id)
{
    char text[16];
    snprintf(text, sizeof text, "%d", id);
    patterns->count = 0;
    vec_push(patterns, intern_text(&browser->patterns, text));
}

void tree_browser_free(struct tree_browser *browser)
{
    call_tree_free(&browser->tree);
    stack_filter_free(&browser->shape.filter);
    vec_each (shape, &browser->history)
        stack_filter_free(&shape->filter);
    vec_free(&browser->history);
    intern_free(&browser->patterns);
}

const struct call_node *tree_browser_selected(const struct tree_browser *browser)
{
    return browser->tree.nodes.count ? table_view_selected(&browser->table) : NULL;
}

uint64_t tree_node_weight(const void *node)
{
    return ((const struct call_node *)node)->cost.total.weight;
}

const char *tree_node_label(const void *node)
{
    return call_node_label(node);
}

void tree_node_describe(struct buffer *out, const struct call_node *node)
{
    const struct module *module = call_node_module(node);
    buffer_printf(out, ", %.1f%%  %s", cost_percent(&node->cost, node->cost.total),
                  call_node_label(node));
    if (module)
        buffer_printf(out, "  (in %s)", text_base_name(module->path));
}

static struct tree_shape *change(struct view *view)
{
    return tree_browser_change(tree_browser_of(view));
}

void tree_invert(struct view *view)
{
    tree_browser_of(view)->shape.inverts ^= true;
    table_view_refill(table_view_of(view));
}

void tree_collapse(struct view *view)
{
    change(view)->filter.collapses_recursion ^= true;
    table_view_refill(table_view_of(view));
}

void tree_prune(struct view *view)
{
    double *percent = &change(view)->prune_percent;
    *percent = *percent < 1 ? 1 : *percent < 5 ? 5 : 0;
    table_view_refill(table_view_of(view));
}

struct tree_pick tree_browser_pick(const struct tree_browser *browser)
{
    const struct call_node *node = tree_browser_selected(browser);
    if (!node)
        return browser->pick_other ? browser->pick_other(browser) : (struct tree_pick){0};
    return (struct tree_pick){.function = call_node_function(node),
                              .module = call_node_module(node),
                              .thread = node->thread};
}

/* NULL, with a message, if there is none. */
static const char *picked_name(struct view *view, bool of_module)
{
    const struct tree_pick picked = tree_browser_pick(tree_browser_of(view));
    const char *name = of_module ? (picked.module ? text_base_name(picked.module->path) : NULL)
                                 : (picked.function ? picked.function->name : NULL);
    if (!name)
        tui_message(view->tui, STYLE_PLAIN, "select a function that has a name");
    return name ? intern_text(&tree_browser_of(view)->patterns, name) : NULL;
}

static void show_anew(struct view *view)
{
    table_view_of(view)->user_chose = false;
    table_view_refill(table_view_of(view));
}

static void add_pattern(struct view *view, pattern_list *patterns, const char *name, bool replaces)
{
    if (!name)
        return;
    change(view);
    patterns->count = replaces ? 0 : patterns->count;
    vec_push(patterns, name);
    show_anew(view);
}

static struct stack_filter *stack_filter_of(struct view *view)
{
    return &tree_browser_of(view)->shape.filter;
}

void tree_focus(struct view *view)
{
    add_pattern(view, &stack_filter_of(view)->focus, picked_name(view, false), true);
}

void tree_exclude(struct view *view)
{
    add_pattern(view, &stack_filter_of(view)->exclude, picked_name(view, false), false);
}

void tree_charge_function(struct view *view)
{
    add_pattern(view, &stack_filter_of(view)->charge, picked_name(view, false), false);
}

void tree_charge_library(struct view *view)
{
    add_pattern(view, &stack_filter_of(view)->charge, picked_name(view, true), false);
}

void tree_pick_thread(struct view *view)
{
    const struct profile_thread *thread = tree_browser_pick(tree_browser_of(view)).thread;
    if (!thread)
        return;
    tree_browser_pick_id(tree_browser_of(view), &change(view)->filter.threads, thread->tid);
    show_anew(view);
}

static void replace_shape(struct view *view, struct tree_shape shape)
{
    struct tree_browser *browser = tree_browser_of(view);
    shape.inverts = browser->shape.inverts;
    stack_filter_free(&browser->shape.filter);
    browser->shape = shape;
    table_view_refill(&browser->table);
}

/* The last to go are those of the command line. */
void tree_undo(struct view *view)
{
    struct tree_browser *browser = tree_browser_of(view);
    replace_shape(view, browser->history.count ? browser->history.items[--browser->history.count]
                                               : (struct tree_shape){0});
}

void tree_undo_all(struct view *view)
{
    change(view);
    replace_shape(view, (struct tree_shape){0});
}
