/*
 * Walks stacks, and keeps one record of each.
 *
 * A walk is a chain of loads that each wait for the last. So a stack that comes often gets a
 * shortcut: the words that its walk went by, which can all be compared at once. They are compared
 * in the walk's order, so nothing is read that a walk would not have read.
 */

#include <string.h>

#include "libcore/preload/malloc/preload.h"

enum {
    STACK_BITS = 17,
    HINT_BITS = 12,
    WALKS_FOR_A_SHORTCUT = 16,
    MOST_SHORTCUTS = 8, /* of one stack: each ends when any module is unloaded */
    LARGEST_FRAME = 1 << 30,
};

/* Pointer authentication signs return addresses in their upper bits. */
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

struct check {
    int32_t offset;  /* from the caller's sp */
    int32_t sp_mask; /* -1 if the value counts from there too, else 0 */
    uintptr_t value;
};

struct shortcut {
    struct alloc_log_stack *stack;
    uintptr_t pc;
    uintptr_t fp_offset; /* 1 more than from sp, if the walk went by that register; else 0 */
    uint32_t unloadings, count;
    uintptr_t reach; /* from sp */
    struct check checks[];
};

static struct alloc_log_stack *buckets[1 << STACK_BITS];
static const struct shortcut *hints[1 << HINT_BITS];
static struct alloc_log_page *stack_page, *site_page, *shortcut_page;

static uintptr_t word_at(uintptr_t address)
{
    return *(const uintptr_t *)pointer_to(address);
}

/* Returns the depth. `trail` is NULL, or has room for two checks for each of `most` frames. */
static inline __attribute__((always_inline)) size_t
walk(const struct caller *caller, uint64_t *frames, size_t most, struct shortcut *trail)
{
    uintptr_t pc = caller->pc, sp = caller->sp, fp = caller->fp, fp_slot = 0;
    size_t depth = 0;
    for (const struct rule *rule; depth < MIN(most, ALLOC_LOG_MAX_DEPTH - 1U) &&
                                  (rule = rules_find((pc & ADDRESS_MASK) - 1));) {
        const struct frame_rule *step = &rule->step;
        frames[depth++] = rule->frame;
        if (step->is_outermost)
            return depth;
        if (trail && step->counts_from_fp && !fp_slot)
            trail->fp_offset = fp - caller->sp + 1;
        else if (trail && step->counts_from_fp)
            trail->checks[trail->count++] = (struct check){
                .offset = (int32_t)(fp_slot - caller->sp), .sp_mask = -1, .value = fp - caller->sp};
        const uintptr_t above = (step->counts_from_fp ? fp : sp) + (uintptr_t)step->size;
        if (!rule->is_known || above < sp || above - caller->sp >= LARGEST_FRAME ||
            !(is_known_readable(caller->sp, above) || readable_probe(caller->sp, above)) ||
            (!step->return_offset && (depth > 1 || !caller->link)))
            break;
        const uintptr_t return_slot = above + (uintptr_t)step->return_offset;
        pc = step->return_offset ? word_at(return_slot) : caller->link;
        if (trail)
            trail->checks[trail->count++] =
                (struct check){.offset = (int32_t)(return_slot - caller->sp), .value = pc};
        if (step->fp_offset)
            fp = word_at(fp_slot = above + (uintptr_t)step->fp_offset);
        sp = above;
        if (trail)
            trail->reach = above - caller->sp;
        if (!pc)
            return depth;
    }
    frames[depth] = ALLOC_LOG_FRAME_CUT;
    return depth + 1;
}

static bool shortcut_matches(const struct shortcut *shortcut, const struct caller *caller)
{
    const uintptr_t sp = caller->sp;
    if (!shortcut || shortcut->pc != caller->pc || shortcut->unloadings != FETCH(unloadings) ||
        (shortcut->fp_offset && shortcut->fp_offset != caller->fp - sp + 1) ||
        !is_known_readable(sp, sp + shortcut->reach))
        return false;
#pragma GCC unroll 4
    for (const struct check *check = shortcut->checks; check != shortcut->checks + shortcut->count;
         check++)
        if (word_at(sp + (uintptr_t)check->offset) - (sp & (uintptr_t)check->sp_mask) !=
            check->value)
            return false;
    return true;
}

/* The walk is made without the lock, since it may take another. */
COLD static void add_shortcut(struct alloc_log_stack *stack, const struct caller *caller)
{
    uint64_t frames[ALLOC_LOG_MAX_DEPTH];
    const size_t size = sizeof(struct shortcut) + 2 * sizeof(struct check) * stack->depth;
    lock(&stacks_lock);
    struct shortcut *shortcut = store_reserve(&shortcut_page, ALLOC_LOG_PRIVATE, size);
    if (shortcut)
        store_commit(shortcut_page, size);
    unlock(&stacks_lock);
    if (!shortcut)
        return;
    *shortcut = (struct shortcut){stack, caller->pc, .unloadings = FETCH(unloadings)};
    walk(caller, frames, stack->depth, shortcut);
    PUBLISH(stack->shortcut, shortcut);
}

static struct alloc_log_stack *search(uint64_t hash, const uint64_t *frames, size_t depth)
{
    struct alloc_log_stack *stack = FETCH(buckets[hash_bits(hash, STACK_BITS)]);
    while (stack && (stack->hash != hash || stack->depth != depth ||
                     memcmp(stack->frames, frames, depth * sizeof *frames) != 0))
        stack = stack->next;
    return stack;
}

COLD static struct alloc_log_stack *add(uint64_t hash, const uint64_t *frames, size_t depth)
{
    static uint32_t count;
    const size_t size = sizeof(struct alloc_log_stack) + depth * sizeof *frames;
    struct alloc_log_stack **bucket = &buckets[hash_bits(hash, STACK_BITS)];
    lock(&stacks_lock);
    struct alloc_log_stack *stack = search(hash, frames, depth);
    if (!stack && (stack = store_reserve(&stack_page, ALLOC_LOG_STACKS, size))) {
        *stack = (struct alloc_log_stack){.heading = {(uint32_t)size, count++},
                                          .hash = hash,
                                          .depth = (uint32_t)depth,
                                          .next = *bucket};
        memcpy(stack->frames, frames, depth * sizeof *frames);
        store_commit(stack_page, size);
        PUBLISH(*bucket, stack);
    }
    unlock(&stacks_lock);
    return stack;
}

__attribute__((noinline)) static struct alloc_log_stack *
find_by_walking(const struct caller *caller)
{
    uint64_t frames[ALLOC_LOG_MAX_DEPTH], hash = 0;
    const size_t depth = walk(caller, frames, ALLOC_LOG_MAX_DEPTH, NULL);
    for (size_t i = 0; i < depth; i++)
        hash = (hash << 7 | hash >> 57) + frames[i];
    return search(hash, frames, depth) ?: add(hash, frames, depth);
}

struct alloc_log_stack *stacks_find(const struct caller *caller)
{
    const struct shortcut **hint = &hints[hash_bits(caller->sp + (caller->pc << 16), HINT_BITS)];
    const struct shortcut *shortcut = FETCH(*hint);
    if (shortcut_matches(shortcut, caller))
        return shortcut->stack;

    struct alloc_log_stack *stack = find_by_walking(caller);
    shortcut = stack ? FETCH(stack->shortcut) : NULL;
    if (shortcut && shortcut->unloadings == FETCH(unloadings))
        PUBLISH(*hint, shortcut);
    else if (stack && !caller->link &&
             FETCH(stack->walks) < WALKS_FOR_A_SHORTCUT * MOST_SHORTCUTS &&
             __atomic_add_fetch(&stack->walks, 1, __ATOMIC_RELAXED) % WALKS_FOR_A_SHORTCUT == 0)
        add_shortcut(stack, caller);
    return stack;
}

/* Two threads of a stripe may each add the same site, which does no harm. */
struct alloc_log_site *stacks_find_site(struct alloc_log_stack *stack, uint32_t size_class,
                                        uint32_t stripe)
{
    struct alloc_log_site *site = FETCH(stack->sites);
    while (site && (site->size_class != size_class || site->stripe != stripe))
        site = site->next;
    if (site)
        return site;
    lock(&stacks_lock);
    if ((site = store_reserve(&site_page, ALLOC_LOG_SITES, sizeof *site))) {
        *site = (struct alloc_log_site){.next = stack->sites,
                                        .stack = stack->heading.number,
                                        .size_class = size_class,
                                        .stripe = stripe};
        store_commit(site_page, sizeof *site);
        PUBLISH(stack->sites, site);
    }
    unlock(&stacks_lock);
    return site;
}
