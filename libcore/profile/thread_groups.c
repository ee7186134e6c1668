#include "libcore/profile/thread_groups.h"

#include <ctype.h>

#include "libcore/base/vec_index.h"

enum { MAX_LITERAL_NAMES = 4, MAX_NAMES_LENGTH = 200 };

struct thread_summary {
    uint64_t weight, running_weight;
    uint64_t all_stacks, top_stack; /* hashes */
    uint64_t top_weight;
};

void thread_groups_free(struct thread_groups *groups)
{
    vec_each (group, &groups->items)
        buffer_free(&group->other_names);
    vec_free(&groups->items);
    free(groups->index_by_thread);
}

static struct thread_summary *summarize_threads(struct stack_cursor *cursor)
{
    const struct profile *profile = cursor->profile;
    struct thread_summary *all = alloc_zeroed(profile->threads.count, sizeof *all);
    AUTO_MAP struct map weights = {0};
    while (stack_cursor_next(cursor)) {
        const struct profile_entry *entry = cursor->entry;
        struct thread_summary *summary = &all[entry->thread];
        uint64_t stack = 0;
        vec_each (step, &cursor->steps)
            stack = hash_mix(stack, location_identity(step->location));
        uint64_t *weight = &map_put(&weights, hash_mix(stack, entry->thread))->number;
        summary->all_stacks += *weight ? 0 : stack;
        summary->weight += entry->weight;
        summary->running_weight += entry->running_weight;
        *weight += entry->weight;
        summary->top_stack = *weight > summary->top_weight ? stack : summary->top_stack;
        summary->top_weight = MAX(summary->top_weight, *weight);
    }
    return all;
}

static int compare_interest(const void *left, const void *right)
{
    const struct thread_group *a = *(struct thread_group *const *)left;
    const struct thread_group *b = *(struct thread_group *const *)right;
    return COMPARE(b->first.running_weight, a->first.running_weight)
               ?: COMPARE(MAX(b->first.task_count, 1U), MAX(a->first.task_count, 1U))
               ?: COMPARE((uintptr_t)a, (uintptr_t)b);
}

/* Those that join the rest are left in place, with a count of 0. */
static void pool_the_rest(struct thread_groups *groups, size_t thread_count, size_t limit)
{
    AUTO_VEC VEC(struct thread_group *) order = {0};
    vec_each (group, &groups->items)
        vec_push(&order, group);
    vec_sort(&order, compare_interest);
    struct thread_group *rest = order.items[limit];
    rest->is_rest = true;
    for (size_t i = limit + 1; i < order.count; i++) {
        rest->count += order.items[i]->count;
        rest->first.weight += order.items[i]->first.weight;
        rest->first.running_weight += order.items[i]->first.running_weight;
        order.items[i]->count = 0;
    }
    for (size_t i = 0; i < thread_count; i++)
        if (!groups->items.items[groups->index_by_thread[i]].count)
            groups->index_by_thread[i] = (uint32_t)(rest - groups->items.items);
}

static void add_pattern(struct buffer *out, const char *name)
{
    for (const char *next = name; *next; next++)
        if (!isdigit((unsigned char)*next))
            buffer_add_char(out, *next);
        else if (!isdigit((unsigned char)next[1]))
            buffer_add_char(out, '*');
}

/* How many threads have each pattern, by its hash. */
static struct map count_patterns(const struct profile *profile)
{
    struct map counts = {0};
    AUTO_BUFFER struct buffer pattern = {0};
    vec_each (thread, &profile->threads) {
        pattern.size = 0;
        add_pattern(&pattern, thread->name);
        map_put(&counts, hash_bytes(pattern.data, pattern.size))->number++;
    }
    return counts;
}

static void list_names(struct thread_groups *groups, const struct profile *profile,
                       const struct thread_summary *all)
{
    AUTO_MAP struct map seen = {0};
    AUTO_MAP struct map pattern_counts = count_patterns(profile);
    AUTO_BUFFER struct buffer name = {0};
    for (size_t i = 0; i < profile->threads.count; i++) {
        struct thread_group *group = &groups->items.items[groups->index_by_thread[i]];
        struct buffer *names = &group->other_names;
        const struct profile_thread *thread = &profile->threads.items[i];
        if (!all[i].weight || thread->tid < 0 || strcmp(thread->name, group->first.name) == 0 ||
            names->size > MAX_NAMES_LENGTH)
            continue;
        name.size = 0;
        add_pattern(&name, thread->name);
        if (group->count <= MAX_LITERAL_NAMES ||
            map_put(&pattern_counts, hash_bytes(name.data, name.size))->number == 1)
            buffer_format(&name, "%s", thread->name);
        if (map_put(&seen, hash_mix(hash_bytes(name.data, name.size), (uintptr_t)group))->number++)
            continue;
        buffer_printf(names, "%s%s", names->size ? ", " : "", buffer_text(&name));
        buffer_add_text(names, names->size > MAX_NAMES_LENGTH ? ", ..." : "");
    }
}

struct thread_groups thread_groups_find(struct stack_cursor *cursor, enum merging merging,
                                        size_t limit)
{
    const size_t count = cursor->profile->threads.count;
    struct thread_groups groups = {.index_by_thread = alloc_zeroed(count, sizeof(uint32_t))};
    AUTO_FREE struct thread_summary *all = summarize_threads(cursor);
    AUTO_MAP struct map by_key = {0};
    /* A thread without weight has index 0, so there has to be an item even if none is counted. */
    groups.items.items = alloc_zeroed(count, sizeof *groups.items.items);
    groups.items.capacity = count;
    for (size_t i = 0; i < count; i++) {
        const struct thread_summary *summary = &all[i];
        if (!summary->weight)
            continue;
        const uint64_t key = merging == MERGE_NONE || cursor->profile->threads.items[i].tid < 0 ? i
                             : merging == MERGE_SAME ? summary->all_stacks
                                                     : summary->top_stack;
        struct thread_group *group =
            vec_find_or_add(&groups.items, &by_key, key,
                            (struct thread_group){.first = cursor->profile->threads.items[i]});
        if (!group->count++)
            group->first.weight = group->first.running_weight = 0;
        group->first.weight += summary->weight;
        group->first.running_weight += summary->running_weight;
        groups.index_by_thread[i] = (uint32_t)(group - groups.items.items);
    }
    if (limit && groups.items.count > limit + 1)
        pool_the_rest(&groups, count, limit);
    list_names(&groups, cursor->profile, all);
    return groups;
}
