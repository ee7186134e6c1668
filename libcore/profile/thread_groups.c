#include "libcore/profile/thread_groups.h"

struct habits {
    uint64_t weight, running_weight;
    uint64_t all_stacks, top_stack; /* hashes */
    uint64_t top_weight;
};

void thread_groups_free(struct thread_groups *groups)
{
    vec_free(&groups->items);
    free(groups->index_by_thread);
    groups->index_by_thread = NULL;
}

static struct habits *find_habits(struct projector *projector)
{
    const struct profile *profile = projector->profile;
    struct habits *all = alloc_zeroed(profile->threads.count, sizeof *all);
    AUTO_MAP struct map weights = {0};
    vec_each (entry, &profile->entries) {
        if (!projector_apply(projector, entry))
            continue;
        struct habits *habits = &all[entry->thread];
        uint64_t stack = 0;
        vec_each (step, &projector->steps)
            stack = hash_mix(stack, (uintptr_t)step->location->function);
        uint64_t *weight = &map_put(&weights, hash_mix(stack, entry->thread))->number;
        habits->all_stacks += *weight ? 0 : stack;
        habits->weight += entry->weight;
        habits->running_weight += entry->running_weight;
        *weight += entry->weight;
        habits->top_stack = *weight > habits->top_weight ? stack : habits->top_stack;
        habits->top_weight = MAX(habits->top_weight, *weight);
    }
    return all;
}

static void join(struct thread_group *group, const struct thread_group *other)
{
    group->count += other->count;
    group->first.weight += other->first.weight;
    group->first.running_weight += other->first.running_weight;
}

static int compare_interest(const void *left, const void *right)
{
    const struct thread_group *a = *(struct thread_group *const *)left;
    const struct thread_group *b = *(struct thread_group *const *)right;
    return COMPARE(b->first.running_weight, a->first.running_weight)
               ?: COMPARE((uintptr_t)a, (uintptr_t)b);
}

/* Those that join the rest are left in place, with a count of 0. */
static void pool_the_rest(struct thread_groups *groups, size_t thread_count, size_t limit)
{
    VEC(struct thread_group *) order = {0};
    vec_each (group, &groups->items)
        vec_push(&order, group);
    vec_sort(&order, compare_interest);
    struct thread_group *rest = order.items[limit];
    rest->is_rest = true;
    for (size_t i = limit + 1; i < order.count; i++) {
        join(rest, order.items[i]);
        order.items[i]->count = 0;
    }
    for (size_t i = 0; i < thread_count; i++)
        if (!groups->items.items[groups->index_by_thread[i]].count)
            groups->index_by_thread[i] = (uint32_t)(rest - groups->items.items);
    vec_free(&order);
}

struct thread_groups thread_groups_find(struct projector *projector, enum merging merging,
                                        size_t limit)
{
    const size_t count = projector->profile->threads.count;
    struct thread_groups groups = {.index_by_thread = alloc_zeroed(count, sizeof(uint32_t))};
    AUTO_FREE struct habits *all = find_habits(projector);
    AUTO_MAP struct map by_key = {0};
    groups.items.items = alloc_zeroed(count, sizeof *groups.items.items);
    groups.items.capacity = count;
    for (size_t i = 0; i < count; i++) {
        const struct habits *habits = &all[i];
        if (!habits->weight)
            continue;
        struct thread_group own = {projector->profile->threads.items[i], 1};
        own.first.weight = habits->weight;
        own.first.running_weight = habits->running_weight;
        const uint64_t key = merging == MERGE_NONE   ? i
                             : merging == MERGE_SAME ? habits->all_stacks
                                                     : habits->top_stack;
        union map_value *slot = map_put(&by_key, key);
        const size_t known = groups.items.count;
        slot->number = slot->number ?: ++groups.items.count;
        struct thread_group *group = &groups.items.items[slot->number - 1];
        if (groups.items.count > known)
            *group = own;
        else
            join(group, &own);
        groups.index_by_thread[i] = (uint32_t)slot->number - 1;
    }
    if (limit && groups.items.count > limit + 1)
        pool_the_rest(&groups, count, limit);
    return groups;
}
