#pragma once

/*
 * The call tree of sample, prof, probe and the heap tools, and the ways to build it from a profile.
 *
 * The nodes are in one array, in the order in which they were added, so a parent always comes
 * before its children. A node has no list of its children: a hash table finds a child, and a report
 * sorts the nodes through a `table`. Nothing here recurses, because a target's stack can be
 * millions of frames deep.
 *
 * A node usually stands for a function as called by its parent. prof also groups costs by other
 * levels, such as process, module or line, and then a node stands for one value of its level.
 */

#include "libcore/profile/cost.h"
#include "libcore/profile/thread_groups.h"
#include "libcore/symbol/instruction.h"

#define NO_NODE UINT32_MAX

enum __attribute__((packed)) level {
    LEVEL_CPU,
    LEVEL_PROCESS,
    LEVEL_THREAD,
    LEVEL_MODULE,
    LEVEL_FUNCTION,
    LEVEL_LINE,
    LEVEL_INSTRUCTION,
    LEVEL_HEADING, /* a title, such as "called by"; --by does not offer it */
    LEVEL_COUNT,
};

static inline bool level_is_code(enum level level)
{
    return level == LEVEL_FUNCTION || level == LEVEL_LINE || level == LEVEL_INSTRUCTION;
}

/*
 * A node has the fields that its own level and its ancestors' levels determine. The rest are zero.
 * Keep it small: probe holds millions.
 */
struct call_node {
    struct cost cost; /* first, as the cost columns require */
    uint64_t key;     /* the same for the same path in every tree of one profile */
    uint32_t parent;  /* an earlier node, or NO_NODE */
    uint16_t cpu;     /* its number plus 1, or 0 */
    enum level level;
    bool is_guessed; /* some stack reached this frame without the unwind tables */
    const struct profile_thread *thread;
    const struct source_location *location;
    union {
        struct { /* from call_tree_by_levels(); zero in prof's other trees */
            const struct profile_thread *process;
            uint64_t offset;
            const struct instruction *instruction;
        };
        struct { /* from call_tree_build() */
            const struct thread_group *group;
            /* The heaviest line of its own cost, and of its calls. `location` is the heavier. */
            const struct source_location *own_location, *calling_location;
        };
        struct { /* from probe, whose weights are nanoseconds and whose samples are calls */
            uint32_t function, thread; /* indexes into its lists */
            uint64_t self_wait_ns, total_wait_ns;
        } counted;
    };
};

/* NULL for a node above the level of functions, and for a heading. */
static inline const struct function *call_node_function(const struct call_node *node)
{
    return level_is_code(node->level) ? node->location->function : NULL;
}

static inline const struct module *call_node_module(const struct call_node *node)
{
    return node->location ? node->location->function->module : NULL;
}

/* Zero is an empty tree. It borrows the namer's locations. */
struct call_tree {
    VEC(struct call_node) nodes;
    size_t max_nodes;            /* 0 for no limit */
    struct thread_groups groups; /* the roots, if it is from call_tree_build() */
    struct scale *scale;         /* what percentages refer to: one for each group, or else one */
    uint32_t *slots;             /* the hash table: a node's index plus 1, or 0 */
    size_t slot_count;
};

void call_tree_free(struct call_tree *tree);
#define AUTO_CALL_TREE CLEANUP(call_tree_free)

/*
 * Returns the index of the child that has this level and identity, or of the root if `parent` is
 * NO_NODE. A missing one is appended, as a copy of its parent without cost, unless the tree is
 * full: then the result is NO_NODE. Adding moves the nodes.
 */
uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, enum level level,
                         uint64_t identity);

enum pruning {
    PRUNE_AND_DROP,
    PRUNE_AND_SUM, /* a parent gets one pseudo-frame with the total of its pruned children */
};

/* Removes the nodes whose total is below `percent` of their scale. */
void call_tree_prune(struct call_tree *tree, double percent, enum pruning pruning);

/* Visits each node before and after its descendants, and siblings in the order of the array. */
void call_tree_walk(const struct call_tree *tree,
                    void (*visit)(void *context, uint32_t index, bool is_entering), void *context);

typedef VEC(const struct call_node *) node_list;
/* Replaces the list with a node, its parent, and so on up to its root. */
void call_tree_trace(const struct call_tree *tree, const struct call_node *node, node_list *path);

/* The options of a call tree. Zero gives every thread and call, from the top down. */
struct tree_shape {
    struct stack_filter filter;
    bool inverts; /* a node's children are its callers */
    double prune_percent;
    enum merging merging;
    size_t max_groups; /* as for thread_groups_find() */
};

/* Describes the options that are not zero. */
void tree_shape_describe(struct buffer *out, const struct tree_shape *shape);

/*
 * The calls under each group of threads, with percentages of the group. A stack's weight is the own
 * cost of its last node, even if it is inverted. Nodes go by location_identity(). The profile may
 * be freed afterwards.
 */
struct call_tree call_tree_build(const struct profile *profile, struct namer namer,
                                 const struct tree_shape *shape);
/* Whether the stack passes through the node whose path call_tree_trace() gave, in any thread. */
bool call_path_is_in(const node_list *path, const struct stack_cursor *cursor, bool inverts);

/* What prof builds its trees from. They borrow the profile, and have percentages of all of it. */
struct profile_source {
    const struct profile *profile;
    const struct sampling_setup *setup;
    struct namer namer;
    const struct stack_filter *filter;
    /* Optional: returns a function's instructions, or NULL. */
    const struct disassembly *(*find_disassembly)(void *context, const struct function *function);
    void *context;
    bool goes_by_name; /* call_tree_by_levels() identifies functions by function_name_identity() */
};

/* Stays the same when a program is rebuilt. All the unnamed code of a module has one identity. */
uint64_t function_name_identity(const struct function *function);

extern const char *const level_names[LEVEL_COUNT];

struct levels {
    enum level items[LEVEL_COUNT];
    size_t count;
};

/* Parses names with commas between them. */
bool levels_parse(struct levels *levels, const char *text, struct error *error);
bool levels_have(const struct levels *levels, enum level level);

/* Groups every frame by the first level, within that by the second, and so on. */
struct call_tree call_tree_by_levels(const struct profile_source *source,
                                     const struct levels *levels);
/* The calls under each thread, or of all threads merged. If inverted, no node has an own cost. */
struct call_tree call_tree_by_calls(const struct profile_source *source, bool inverts, bool merges);
/* The butterfly view: a function's callers, itself and its callees, each under a heading. */
struct call_tree call_tree_around(const struct profile_source *source,
                                  const struct function *function);

/*
 * The function with the most own cost, or failing that the most total cost, among those that match
 * the patterns if there are any. With `is_compiled`, an inlined function counts as the one that has
 * its code, which without patterns must be in a file. NULL if there is none.
 */
const struct function *profile_heaviest_function(const struct profile_source *source,
                                                 const pattern_list *patterns, bool is_compiled);
