#pragma once

/* Projections of a profile, merged by function: the top-down tree and the flat list. */

#include "libcore/model/profile.h"

#define NO_NODE UINT32_MAX

/* A thread at the root, which has no place, or a function as called by its parent. */
struct call_node {
    uint32_t parent;                     /* an earlier node, or NO_NODE */
    uint64_t key;                        /* the same in every tree of one profile and namer */
    const struct profile_thread *thread; /* one of the tree's own */
    /* The lines with the most weight: of all, of its own time, and of its calls. NULL for none. */
    const struct place *place, *own_place, *calling_place;
    uint64_t total, self;
    uint64_t guessed; /* how much of the total reached this frame by a guess */
};

struct function_total {
    const struct function *function;
    uint64_t occurrences; /* weight in any frame, once for each: recursion counts again */
    uint64_t self;
};

/* It borrows from the namer, but not from the profile. */
struct call_tree {
    struct profile_thread *threads;
    VEC(struct call_node) nodes;
    VEC(struct function_total) functions;
};

void call_tree_free(struct call_tree *tree);
#define AUTO_CALL_TREE CLEANUP(call_tree_free)

struct call_tree call_tree_build(const struct profile *profile, struct namer namer);
