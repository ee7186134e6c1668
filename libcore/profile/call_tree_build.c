/* The ways to fill a call tree from a profile. */

#include <assert.h>

#include "libcore/base/text.h"
#include "libcore/profile/call_tree.h"

const char *const level_names[] = {[LEVEL_CPU] = "cpu",
                                   [LEVEL_PROCESS] = "process",
                                   [LEVEL_THREAD] = "thread",
                                   [LEVEL_MODULE] = "module",
                                   [LEVEL_FUNCTION] = "function",
                                   [LEVEL_LINE] = "line",
                                   [LEVEL_INSTRUCTION] = "instruction",
                                   [LEVEL_HEADING] = "heading"};

bool levels_have(const struct levels *levels, enum level level)
{
    return vec_any(item, levels, *item == level);
}

bool levels_parse(struct levels *levels, const char *text, struct error *error)
{
    AUTO_FREE char *copy = alloc_text(text);
    levels->count = 0;
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        enum level level = 0;
        name = text_trim(name);
        while (level < LEVEL_COUNT && strcmp(name, level_names[level]) != 0)
            level++;
        if (level == LEVEL_COUNT || level == LEVEL_HEADING)
            return fail(error, ERROR_USAGE,
                        "there is no level '%s'; choose from cpu, process, thread, module, "
                        "function, line and instruction",
                        name);
        if (!levels_have(levels, level))
            levels->items[levels->count++] = level;
    }
    return true;
}

void tree_shape_describe(struct buffer *out, const struct tree_shape *shape)
{
    const size_t start = out->size;
    stack_filter_describe(out, &shape->filter);
    if (shape->inverts)
        buffer_printf(out, "%sbottom-up", out->size > start ? ", " : "");
    if (shape->prune_percent > 0)
        buffer_printf(out, "%scalls under %g%% of their thread pruned",
                      out->size > start ? ", " : "", shape->prune_percent);
    if (shape->merging == MERGE_ALIKE)
        buffer_printf(out, "%sthreads merged by their commonest stack",
                      out->size > start ? ", " : "");
}

/* The weights of a node's heaviest lines. */
struct heaviest {
    uint64_t own, calling;
};

struct builder {
    const struct profile_source *source;
    struct call_tree tree;
    struct stack_cursor cursor;
    struct map leaves; /* for find_leaf() */

    /* Only for call_tree_build(). */
    const struct thread_group *group; /* of the entry */
    struct map line_weights;          /* by node, line, and whether it is a call */
    VEC(struct heaviest) heaviest;    /* by node */
};

static struct builder begin(const struct profile_source *source)
{
    return (struct builder){
        .source = source,
        .tree.scale = NEW(struct scale, .setup = source->setup),
        .cursor = {.profile = source->profile, .namer = source->namer, .filter = source->filter}};
}

static struct call_tree end(struct builder *builder)
{
    stack_cursor_free(&builder->cursor);
    map_free(&builder->leaves);
    map_free(&builder->line_weights);
    vec_free(&builder->heaviest);
    return builder->tree;
}

/* Moves to the next entry that the filter keeps, and counts it towards the whole. */
static bool next_entry(struct builder *builder)
{
    if (!stack_cursor_next(&builder->cursor))
        return false;
    sampled_add(&builder->tree.scale->all, builder->cursor.entry);
    return true;
}

static void charge(struct builder *builder, uint32_t index, bool is_self)
{
    cost_add(&builder->tree.nodes.items[index].cost, builder->cursor.entry, is_self);
}

static uint32_t add_call(struct builder *builder, uint32_t parent, const struct stack_step *step,
                         bool is_self)
{
    const size_t count = builder->tree.nodes.count;
    const uint32_t index = call_tree_child(&builder->tree, parent, LEVEL_FUNCTION,
                                           builder->group ? location_identity(step->location)
                                                          : (uintptr_t)step->location->function);
    struct call_node *node = &builder->tree.nodes.items[index];
    if (index == count)
        node->location = step->location;
    node->is_guessed |= step->guessed;
    charge(builder, index, is_self);
    return index;
}

static void weigh_line(struct builder *builder, uint32_t index,
                       const struct source_location *location, bool is_call)
{
    while (builder->heaviest.count <= index)
        vec_push(&builder->heaviest, (struct heaviest){0});
    struct call_node *node = &builder->tree.nodes.items[index];
    struct heaviest *heaviest = &builder->heaviest.items[index];
    const uint64_t key = hash_mix(hash_mix(index, (uintptr_t)location->file),
                                  (uint64_t)location->line << 1 | is_call);
    const uint64_t weight = map_put(&builder->line_weights, key)->number +=
        builder->cursor.entry->weight;
    uint64_t *record = is_call ? &heaviest->calling : &heaviest->own;
    if (weight <= *record)
        return;
    *record = weight;
    *(is_call ? &node->calling_location : &node->own_location) = location;
    node->location =
        heaviest->calling > heaviest->own ? node->calling_location : node->own_location;
}

/* Adds the entry's stack under a root, which may be NO_NODE. */
static void add_stack(struct builder *builder, uint32_t index, bool inverts)
{
    assert(builder->cursor.steps.count > 0);
    if (index != NO_NODE)
        charge(builder, index, false);
    for (size_t i = 0, last = builder->cursor.steps.count - 1; i <= last; i++) {
        const struct stack_step *step = &builder->cursor.steps.items[inverts ? last - i : i];
        index = add_call(builder, index, step, i == last && (builder->group || !inverts));
        if (builder->group)
            weigh_line(builder, index, step->location, i < last);
    }
}

bool call_path_is_in(const node_list *path, const struct stack_cursor *cursor, bool inverts)
{
    const size_t depth = path->count - 1, count = cursor->steps.count;
    for (size_t i = 0; i < depth; i++)
        if (i == count || cursor->steps.items[inverts ? count - 1 - i : i].location->function !=
                              path->items[depth - 1 - i]->location->function)
            return false;
    return true;
}

static uint32_t add_thread(struct call_tree *tree, const struct profile_thread *thread)
{
    const uint32_t index = call_tree_child(tree, NO_NODE, LEVEL_THREAD,
                                           (uint64_t)thread->number << 32 | (uint32_t)thread->tid);
    tree->nodes.items[index].thread = thread;
    return index;
}

static uint32_t add_group(struct call_tree *tree, const struct thread_group *group)
{
    const uint32_t index = add_thread(tree, &group->first);
    struct scale *scale = &tree->scale[group - tree->groups.items.items];
    scale->all.weight = group->first.weight;
    tree->nodes.items[index].cost.scale = scale;
    tree->nodes.items[index].group = group;
    return index;
}

struct call_tree call_tree_build(const struct profile *profile, struct namer namer,
                                 const struct tree_shape *shape)
{
    struct builder builder = {
        .cursor = {.profile = profile, .namer = namer, .filter = &shape->filter}};
    struct call_tree *tree = &builder.tree;
    tree->groups = thread_groups_find(&builder.cursor, shape->merging, shape->max_groups);
    tree->scale = alloc_zeroed(profile->threads.count, sizeof *tree->scale);
    vec_each (group, &tree->groups.items)
        if (group->count)
            add_group(tree, group);
    while (stack_cursor_next(&builder.cursor)) {
        const uint32_t thread = builder.cursor.entry->thread;
        builder.group = &tree->groups.items.items[tree->groups.index_by_thread[thread]];
        add_stack(&builder, add_group(tree, builder.group), shape->inverts);
    }
    call_tree_prune(tree, shape->prune_percent, PRUNE_AND_SUM);
    return end(&builder);
}

struct call_tree call_tree_by_calls(const struct profile_source *source, bool inverts, bool merges)
{
    struct builder builder = begin(source);
    while (next_entry(&builder)) {
        const struct profile_thread *thread =
            &source->profile->threads.items[builder.cursor.entry->thread];
        add_stack(&builder, merges ? NO_NODE : add_thread(&builder.tree, thread), inverts);
    }
    return end(&builder);
}

uint64_t function_name_identity(const struct function *function)
{
    const char *name = function->name ?: function->module->path;
    return hash_mix(hash_bytes(name, strlen(name)), function_is_kernel(function));
}

/* A caller's offset is the last byte of its call. Only the code tells where the call starts. */
static uint64_t identify_instruction(const struct profile_source *source, struct call_node *node,
                                     const struct stack_step *step)
{
    const struct function *compiled = location_outermost(step->location)->function;
    const struct disassembly *disassembly =
        source->find_disassembly ? source->find_disassembly(source->context, compiled) : NULL;
    node->instruction =
        disassembly ? instruction_at(&disassembly->instructions, step->offset) : NULL;
    node->offset = node->instruction ? node->instruction->offset : step->offset;
    return hash_mix((uintptr_t)compiled, node->offset);
}

/* Fills in what the node's level determines, and returns its identity among its siblings. */
static uint64_t identify(const struct builder *builder, struct call_node *node,
                         const struct stack_step *step)
{
    const struct profile_thread *threads = builder->source->profile->threads.items;
    const struct profile_thread *thread = &threads[builder->cursor.entry->thread];
    const struct source_location *location = step->location;
    const struct module *module = location->function->module;
    if (level_is_code(node->level) || (node->level == LEVEL_MODULE && !node->location))
        node->location = location;
    switch (node->level) {
    case LEVEL_CPU:
        return node->cpu = (uint16_t)builder->cursor.entry->cpu;
    case LEVEL_PROCESS:
        node->process = &threads[thread->leader];
        return thread->leader;
    case LEVEL_THREAD:
        node->thread = thread;
        return thread->number;
    case LEVEL_MODULE:
        return module ? hash_bytes(module->path, strlen(module->path)) : 0;
    case LEVEL_FUNCTION:
        return builder->source->goes_by_name ? function_name_identity(location->function)
                                             : (uintptr_t)location->function;
    case LEVEL_LINE:
        return hash_mix(hash_mix((uintptr_t)location->function, (uintptr_t)location->file),
                        location->line);
    default:
        return identify_instruction(builder->source, node, step);
    }
}

/* A line that is unknown, or an instruction of the kernel's, says no more than its parent does. */
static bool adds_no_detail(enum level level, const struct stack_step *step)
{
    return level == LEVEL_LINE ? !step->location->file
                               : level == LEVEL_INSTRUCTION && !step->offset;
}

/* The deepest node for a frame of a CPU and thread, the `owner`. The answers are cached. */
static uint32_t find_leaf(struct builder *builder, const struct levels *levels, uint64_t owner,
                          const struct stack_step *step)
{
    const uint64_t key = hash_mix(hash_mix(owner, (uintptr_t)step->location), step->offset);
    const union map_value *known = map_find(&builder->leaves, key);
    if (known)
        return (uint32_t)known->number;
    uint32_t index = NO_NODE;
    for (size_t i = 0; i < levels->count; i++) {
        if (adds_no_detail(levels->items[i], step) && levels_have(levels, LEVEL_FUNCTION))
            continue;
        const size_t count = builder->tree.nodes.count;
        struct call_node scratch = {.level = levels->items[i]};
        index = call_tree_child(&builder->tree, index, scratch.level,
                                identify(builder, &scratch, step));
        if (index == count)
            identify(builder, &builder->tree.nodes.items[index], step);
    }
    map_put(&builder->leaves, key)->number = index;
    return index;
}

struct call_tree call_tree_by_levels(const struct profile_source *source,
                                     const struct levels *levels)
{
    const bool by_thread = levels_have(levels, LEVEL_PROCESS) || levels_have(levels, LEVEL_THREAD);
    struct builder builder = begin(source);
    while (next_entry(&builder)) {
        const struct profile_entry *entry = builder.cursor.entry;
        const uint64_t owner = (uint64_t)entry->cpu << 32 | (by_thread ? entry->thread : 0);
        for (size_t i = 0, count = builder.cursor.steps.count; i < count; i++) {
            uint32_t index = find_leaf(&builder, levels, owner, &builder.cursor.steps.items[i]);
            struct call_node *nodes = builder.tree.nodes.items;
            const bool is_self = i + 1 == count;
            /* If a node has counted this entry already, so have its ancestors. */
            while (index != NO_NODE && (cost_add(&nodes[index].cost, entry, is_self) || is_self))
                index = nodes[index].parent;
        }
    }
    return end(&builder);
}

/* A heading's text is the name of a function that does not exist. */
static uint32_t add_heading(struct call_tree *tree, const struct source_location *heading)
{
    const uint32_t index = call_tree_child(tree, NO_NODE, LEVEL_HEADING, (uintptr_t)heading);
    tree->nodes.items[index].location = heading;
    return index;
}

/* A caller's own cost is what the function had by itself when it was called from there. */
struct call_tree call_tree_around(const struct profile_source *source,
                                  const struct function *function)
{
    static const struct function titles[] = {
        {.name = "called by"}, {.name = "itself"}, {.name = "calls"}};
    static const struct source_location headings[] = {
        {.function = &titles[0]}, {.function = &titles[1]}, {.function = &titles[2]}};
    struct builder builder = begin(source);
    const uint32_t callers = add_heading(&builder.tree, &headings[0]);
    const uint32_t itself = add_heading(&builder.tree, &headings[1]);
    const uint32_t callees = add_heading(&builder.tree, &headings[2]);
    while (next_entry(&builder)) {
        const struct stack_step *steps = builder.cursor.steps.items;
        for (size_t i = 0, last = builder.cursor.steps.count - 1; i <= last; i++) {
            if (steps[i].location->function != function)
                continue;
            charge(&builder, itself, i == last);
            add_call(&builder, itself, &steps[i], i == last);
            if (i > 0) {
                charge(&builder, callers, i == last);
                add_call(&builder, callers, &steps[i - 1], i == last);
            }
            if (i < last) {
                charge(&builder, callees, i + 1 == last);
                add_call(&builder, callees, &steps[i + 1], i + 1 == last);
            }
        }
    }
    return end(&builder);
}

static bool has_file(const struct function *function)
{
    return (function->runtime_file && *function->runtime_file) ||
           (function->module && *function->module->path == '/');
}

const struct function *profile_heaviest_function(const struct profile_source *source,
                                                 const pattern_list *patterns, bool is_compiled)
{
    struct builder builder = begin(source);
    AUTO_MAP struct map matches = {0}; /* by function: 1 if it does not match, 2 if it does */
    const struct call_node *best = NULL;
    while (next_entry(&builder)) {
        for (size_t i = 0, count = builder.cursor.steps.count; i < count; i++) {
            const struct source_location *location = builder.cursor.steps.items[i].location;
            const struct stack_step step = {.location = is_compiled ? location_outermost(location)
                                                                    : location};
            uint64_t *match = &map_put(&matches, (uintptr_t)location->function)->number;
            if (!*match)
                *match =
                    1U + (patterns->count ? patterns_match_function(patterns, location->function)
                                          : !is_compiled || has_file(location->function));
            if (*match > 1)
                add_call(&builder, NO_NODE, &step, i + 1 == count);
        }
    }
    AUTO_CALL_TREE struct call_tree tree = end(&builder);
    vec_each (node, &tree.nodes)
        if (!best || (COMPARE(node->cost.self.weight, best->cost.self.weight)
                          ?: COMPARE(node->cost.total.weight, best->cost.total.weight)) > 0)
            best = node;
    return best ? best->location->function : NULL;
}
