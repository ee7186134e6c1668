#include "libcore/instruments/heap/model/leak_groups.h"

#include <inttypes.h>
#include <stdio.h>

#include "libcore/base/text.h"
#include "libcore/base/vec_index.h"

static bool is_excluded(const struct heap *heap, const struct stack_list *stacks,
                        const pattern_list *patterns, const struct block *root)
{
    char size[32];
    snprintf(size, sizeof size, "size:%" PRIu64, root->size);
    if (patterns_match(patterns, size, 0) ||
        patterns_match(patterns, heap->contents.items[root->contents], '<'))
        return true;
    for (struct location_walk walk = {stacks, root->stack}; location_walk_next(&walk);)
        if (patterns_match_code(patterns, walk.location->function))
            return true;
    return false;
}

static int compare_groups(const void *left, const void *right)
{
    const struct leak_group *a = left, *b = right;
    return COMPARE(b->amount.bytes, a->amount.bytes)
               ?: COMPARE(b->leaks.items[0] - a->leaks.items[0], 0);
}

struct leak_groups leak_groups_find(const struct heap_graph *graph, const struct stack_list *stacks,
                                    const pattern_list *excluded)
{
    struct leak_groups groups = {0};
    AUTO_MAP struct map index = {0};
    AUTO_MAP struct map exclusions = {0};
    for (size_t i = graph->leaks.count; i-- > 0;) {
        const struct leak *leak = &graph->leaks.items[i];
        const struct block *root = leak_block(graph, leak, 0);
        const struct alloc_log_amount amount = {leak->count, leak->bytes};
        const uint64_t origin = (uint64_t)root->stack << 32 | root->contents;
        union map_value *exclusion =
            map_put(&exclusions, hash_mix(origin, excluded->count ? root->size : 0));
        if (!exclusion->number)
            exclusion->number =
                1 + (excluded->count && is_excluded(graph->heap, stacks, excluded, root));
        if (exclusion->number > 1) {
            amount_add(&groups.excluded, amount);
            continue;
        }
        struct leak_group *group =
            vec_find_or_add(&groups.items, &index,
                            hash_mix(origin, (stacks ? 0 : root->size) << 1 | leak->is_cycle),
                            (struct leak_group){0});
        vec_push(&group->leaks, leak);
        amount_add(&group->amount, amount);
        amount_add(&groups.total, amount);
    }
    vec_sort(&groups.items, compare_groups);
    return groups;
}

void leak_groups_free(struct leak_groups *groups)
{
    vec_each (group, &groups->items)
        vec_free(&group->leaks);
    vec_free(&groups->items);
}

bool suppressions_parse(struct buffer *text, pattern_list *patterns)
{
    if (!text_normalize_file(text))
        return false;
    for (char *rest = buffer_text(text), *line; (line = strsep(&rest, "\n"));) {
        line = text_trim(line);
        line =
            text_trim(line + (text_after(line, "leak:") && line[5] != ':' ? strlen("leak:") : 0));
        if (*line && *line != '#')
            vec_push(patterns, line);
    }
    return true;
}
