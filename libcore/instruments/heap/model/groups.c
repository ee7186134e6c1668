#include "libcore/instruments/heap/model/groups.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/base/vec_index.h"

void group_list_free(struct group_list *groups)
{
    vec_free(&groups->items);
    map_free(&groups->index);
    map_free(&groups->callers);
    intern_free(&groups->texts);
}

/* A template's name may begin with its result's type, and an inlined one may lack its namespace. */
static bool is_library_code(const struct source_location *location)
{
    const struct function *function = location->function;
    const char *name = function->name ?: "", *scope = strstr(name, "std::");
    if (!function->module || module_is_libc(function->module) ||
        text_after(text_base_name(function->module->path), "ld-linux") ||
        text_after(text_base_name(function->module->path), "libstdc++") ||
        strcmp(text_base_name(function->module->path), ALLOC_LOG_LIBRARY) == 0)
        return true;
    return (scope && (scope == name || scope[-1] == ' ') && scope < name + strcspn(name, "(<")) ||
           text_after(name, "__gnu_cxx::") ||
           (location->file && strstr(location->file, "/include/c++/"));
}

static const struct source_location *find_caller(const struct stack_list *stacks, uint64_t number)
{
    const struct source_location *innermost = NULL;
    for (struct location_walk walk = {stacks, number}; location_walk_next(&walk);) {
        innermost = innermost ?: walk.location;
        if (!is_library_code(walk.location))
            return walk.location;
    }
    return innermost;
}

const char *stack_caller(struct buffer *out, const struct stack_list *stacks, uint64_t number)
{
    const struct source_location *location = find_caller(stacks, number);
    if (!location)
        return NULL;
    const struct function *function = location->function;
    out->size = 0;
    if (function->name)
        buffer_add_text(out, function->short_name);
    else
        buffer_printf(out, "??? + 0x%" PRIx64, function->offset);
    if (location->file)
        buffer_printf(out, " (%s:%u)", text_base_name(location->file), location->line);
    else if (function->module)
        buffer_printf(out, " (in %s)", text_base_name(function->module->path));
    return buffer_text(out);
}

static const char *caller_of(struct group_list *groups, const struct stack_list *stacks,
                             uint32_t stack)
{
    if (!(groups->by & BY_CALLER) || !stacks)
        return NULL;
    union map_value *known = map_put(&groups->callers, stack);
    AUTO_BUFFER struct buffer text = {0};
    if (!known->pointer)
        known->pointer = (void *)intern_text(&groups->texts, stack_caller(&text, stacks, stack));
    return known->pointer;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_mix(hash, text ? hash_bytes(text, strlen(text)) : 0);
}

struct block_group *groups_find(struct group_list *groups, struct block_group like)
{
    struct block_group group = {
        .size = groups->by & BY_SIZE ? like.size : -1,
        .size_class = groups->by & BY_SIZE_CLASS ? like.size_class : -1,
        .contents = groups->by & BY_CONTENTS ? like.contents : NULL,
        .caller = groups->by & BY_CALLER ? like.caller : NULL,
        .stack = like.stack,
    };
    group.key = hash_mix(hash_mix((uint64_t)group.size, (uint64_t)group.size_class),
                         groups->by & BY_STACK ? like.stack : 0);
    group.key = hash_text(hash_text(group.key, group.contents), group.caller);
    if (!map_find(&groups->index, group.key)) {
        group.contents = intern_text(&groups->texts, group.contents);
        group.caller = intern_text(&groups->texts, group.caller);
    }
    return vec_find_or_add(&groups->items, &groups->index, group.key, group);
}

struct block_group *groups_find_block(struct group_list *groups, const struct heap *heap,
                                      const struct stack_list *stacks, const struct block *block)
{
    const struct block_group like = {.size = (int64_t)block->size,
                                     .size_class = -1,
                                     .contents = heap->contents.items[block->contents],
                                     .caller = caller_of(groups, stacks, block->stack),
                                     .stack = block->stack};
    return groups_find(groups, like);
}

struct block_group *groups_find_site(struct group_list *groups,
                                     const struct allocations *allocations,
                                     const struct counted_site *site)
{
    const uint32_t stack = (uint32_t)MIN(site->now.stack, NO_STACK);
    const struct block_group like = {.size = -1,
                                     .size_class = (int64_t)site->now.size_class,
                                     .contents = site->now.contents,
                                     .caller = caller_of(groups, &allocations->stacks.list, stack),
                                     .stack = stack};
    return groups_find(groups, like);
}

static void find_shares(struct group_list *groups, enum measure measure)
{
    const uint64_t bytes = vec_sum(group, &groups->items, group->amounts[measure].bytes);
    vec_each (group, &groups->items)
        group->percent = 100.0 * (double)group->amounts[measure].bytes / (double)MAX(bytes, 1U);
}

/* Millions of blocks have a few thousand distinct keys, so texts are hashed only once a key. */
void groups_add_heap(struct group_list *groups, const struct heap *heap,
                     const struct stack_list *stacks)
{
    AUTO_MAP struct map by_key = {0};
    vec_each (block, &heap->blocks) {
        union map_value *index =
            map_put(&by_key, hash_mix(groups->by & BY_SIZE ? block->size : 0,
                                      (uint64_t)block->stack << 32 | block->contents));
        if (!index->number) {
            const struct block_group *group = groups_find_block(groups, heap, stacks, block);
            index->number = (uint64_t)(group - groups->items.items) + 1;
        }
        amount_add(&groups->items.items[index->number - 1].amounts[MEASURE_LIVE],
                   (struct alloc_log_amount){.blocks = 1, .bytes = block->size});
    }
    find_shares(groups, MEASURE_LIVE);
}

void groups_add_allocations(struct group_list *groups, const struct allocations *allocations,
                            enum measure measure)
{
    groups->has_history = true;
    vec_each (site, &allocations->sites) {
        if (!site_amount(site, MEASURE_TOTAL).blocks)
            continue;
        struct block_group *group = groups_find_site(groups, allocations, site);
        for (enum measure each = 0; each < MEASURES; each++)
            amount_add(&group->amounts[each], site_amount(site, each));
    }
    find_shares(groups, measure);
}
