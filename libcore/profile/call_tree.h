#pragma once

/* Projections of a profile, merged by function: the tree and the flat list. */

#include "libcore/profile/thread_groups.h"

#define NO_NODE UINT32_MAX

/* A thread at the root, which has no location, or a function as called by its parent. */
struct call_node {
    uint32_t parent;                  /* an earlier node, or NO_NODE */
    uint64_t key;                     /* the same in every tree of one profile and namer */
    const struct thread_group *group; /* one of the tree's own */
    /* The lines with the most weight: of all, of its own time, and of its calls. NULL for none. */
    const struct source_location *location, *own_location, *calling_location;
    uint64_t total, self, count;
    uint64_t guessed; /* how much of the total reached this frame by a guess */
};

struct function_total {
    const struct function *function;
    uint64_t occurrences; /* weight in any frame, once for each: recursion counts again */
    uint64_t self;
};

/* It borrows from the namer, but not from the profile. */
struct call_tree {
    struct thread_groups groups;
    VEC(struct call_node) nodes;
    VEC(struct function_total) functions;
};

void call_tree_free(struct call_tree *tree);
#define AUTO_CALL_TREE CLEANUP(call_tree_free)

/* Zero gives every thread and call, from the top down. */
struct tree_shape {
    struct stack_filter filter;
    bool inverts;         /* a node's children are its callers */
    double prune_percent; /* nodes with less of their root are summed up in a pseudo-frame */
    enum merging merging;
    size_t max_groups; /* as for thread_groups_find() */
};

/* Words for it. It adds nothing for zero. */
void tree_shape_describe(struct buffer *out, const struct tree_shape *shape);

struct call_tree call_tree_build(const struct profile *profile, struct namer namer,
                                 const struct tree_shape *shape);

typedef VEC(const struct call_node *) node_list;
/* Replaces the list with a node, its parent, and so on up to its root. */
void call_tree_trace(const struct call_tree *tree, const struct call_node *node, node_list *path);
/* Whether the entry that was last projected, in whichever thread, counts towards such a path's
 * node. */
bool call_path_is_in(const node_list *path, const struct projector *projector, bool inverts);
