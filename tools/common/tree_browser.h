#pragma once

/* What every view of a call tree has: its shape, the keys that change that, and the flame graph. */

#include "libcore/profile/call_tree.h"
#include "tui/table_view.h"

/* What the selected row is about. Each may be missing. */
struct tree_pick {
    const struct function *function;
    const struct module *module;
    const struct profile_thread *thread;
};

/*
 * A screen embeds it, and builds the tree in its `fill`. Its rows are the nodes while it has any.
 */
struct tree_browser {
    struct table_view table;
    struct call_tree tree;
    struct tree_shape shape;
    /* Optional: what the selected row is about while the rows are not nodes. */
    struct tree_pick (*pick_other)(const struct tree_browser *browser);
    VEC(struct tree_shape) history;
    struct intern_pool patterns;
};

static inline struct tree_browser *tree_browser_of(struct view *view)
{
    return CONTAINER_OF(view, struct tree_browser, table.view);
}

/* Copies the shape, which may be NULL. */
void tree_browser_set_shape(struct tree_browser *browser, const struct tree_shape *shape);
void tree_browser_free(struct tree_browser *browser);
/* NULL if there is none. */
const struct call_node *tree_browser_selected(const struct tree_browser *browser);
struct tree_pick tree_browser_pick(const struct tree_browser *browser);

/* The shape, to be changed in a way that can be undone. Refill afterwards. */
struct tree_shape *tree_browser_change(struct tree_browser *browser);
/* Puts an id in place of a list's patterns. */
void tree_browser_pick_id(struct tree_browser *browser, pattern_list *patterns, pid_t id);

/* For a struct flame_rows. */
uint64_t tree_node_weight(const void *node);
const char *tree_node_label(const void *node);
/* The end of its description: its share, name and module. */
void tree_node_describe(struct buffer *out, const struct call_node *node);

void tree_focus(struct view *view), tree_exclude(struct view *view), tree_undo(struct view *view),
    tree_undo_all(struct view *view), tree_charge_function(struct view *view),
    tree_charge_library(struct view *view), tree_pick_thread(struct view *view),
    tree_invert(struct view *view), tree_collapse(struct view *view), tree_prune(struct view *view);

/* clang-format off */
#define TREE_BINDINGS                                                         \
    {'f', "focus", "only this function, and what it calls", tree_focus},      \
    {'x', "exclude", "leave out stacks with this function", tree_exclude},    \
    {'u', "undo", "undo the last filter", tree_undo},                         \
    {'U', NULL, "drop all filters", tree_undo_all},                           \
    {'c', NULL, "charge this function to its callers", tree_charge_function}, \
    {'C', NULL, "charge its library to its callers", tree_charge_library},    \
    {'i', NULL, "invert the stacks", tree_invert},                            \
    {'r', NULL, "collapse recursion", tree_collapse},                         \
    {'P', NULL, "prune calls under 1%, under 5%, or none", tree_prune}
/* clang-format on */
