#include "libcore/profile/loops.h"

#include "libcore/base/vec_index.h"

/* One budget for all the searches in a function keeps the time linear. */
enum { STEPS_FOR_EACH_INSTRUCTION = 256 };

/* The index of the jump's target, or the list's count if that is outside the function. */
static size_t target_of(const instruction_list *list, const struct instruction *jump)
{
    const struct instruction *target = jump->traits & TRAIT_JUMPS && jump->traits & TRAIT_HAS_TARGET
                                           ? instruction_at(list, jump->target)
                                           : NULL;
    return target ? (size_t)(target - list->items) : list->count;
}

/*
 * Whether the jump can be reached again from its target. A jump from cold code back to a shared
 * epilogue cannot, and so is no loop.
 */
static bool is_loop(const instruction_list *list, const struct code_loop *loop, size_t *reached)
{
    const size_t mark = loop->last + 1;
    reached[loop->first] = mark;
    for (size_t i = loop->first; i < loop->last; i++) {
        const struct instruction *instruction = &list->items[i];
        if (reached[i] != mark)
            continue;
        if ((instruction->traits & (TRAIT_JUMPS | TRAIT_HAS_TARGET)) == TRAIT_JUMPS)
            return true;
        reached[target_of(list, instruction)] = mark;
        if (!(instruction->traits & TRAIT_LEAVES))
            reached[i + 1] = mark;
    }
    return reached[loop->last] == mark;
}

static int compare_lengths(const void *left, const void *right)
{
    const struct code_loop *a = left, *b = right;
    return COMPARE(a->last - a->first, b->last - b->first) ?: COMPARE(a->first, b->first);
}

static loop_list find_all(const instruction_list *list)
{
    AUTO_VEC loop_list jumps = {0};
    loop_list loops = {0};
    AUTO_FREE size_t *reached = alloc_zeroed(list->count + 1, sizeof *reached);
    AUTO_MAP struct map by_first = {0};
    size_t steps = list->count * STEPS_FOR_EACH_INSTRUCTION;
    for (size_t i = 0; i < list->count; i++)
        if (target_of(list, &list->items[i]) <= i)
            vec_push(&jumps,
                     (struct code_loop){.first = target_of(list, &list->items[i]), .last = i});
    vec_sort(&jumps, compare_lengths);
    vec_each (jump, &jumps) {
        if (jump->last - jump->first > steps)
            break;
        steps -= jump->last - jump->first;
        if (is_loop(list, jump, reached))
            vec_find_or_add(&loops, &by_first, jump->first, *jump)->last = jump->last;
    }
    return loops;
}

loop_list loops_find(const instruction_list *instructions)
{
    loop_list loops = find_all(instructions);
    AUTO_FREE uint8_t *levels = alloc_zeroed(instructions->count, 1);
    size_t kept = 0;
    vec_sort(&loops, compare_lengths);
    vec_each (loop, &loops) {
        for (size_t i = loop->first; i <= loop->last; i++)
            loop->level = MAX(loop->level, levels[i]);
        if (loop->level == MAX_LOOP_LEVELS)
            continue;
        memset(levels + loop->first, (int)loop->level + 1, loop->last - loop->first + 1);
        loops.items[kept++] = *loop;
    }
    loops.count = kept;
    return loops;
}
