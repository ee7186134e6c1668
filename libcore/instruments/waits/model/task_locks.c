#include "libcore/instruments/waits/model/task_locks.h"

#include "libcore/base/text.h"
#include "libcore/base/vec_index.h"

enum lock_flag { LOCK_HAS_MOVED = 1, LOCK_HAS_LIKELY_OWNER = 2 };

void task_snapshot_free(struct task_snapshot *look)
{
    vec_free(&look->waits);
    map_free(&look->last_lines);
}

void task_snapshot_add_other(struct task_snapshot *look, struct program_stack stack)
{
    for (size_t i = 0; i < stack.depth; i++) {
        uint64_t *line = &map_put(&look->last_lines, (uintptr_t)stack.frames[i].function)->number;
        *line = MAX(*line, stack.frames[i].line);
    }
}

/* Without its address, a lock is told by where it is waited for. */
static uint64_t lock_of(const struct runtime_facts *runtime)
{
    return runtime->lock_address ?: (uintptr_t)runtime->stack.frames;
}

static uint64_t hash_wait(const struct task_wait *wait)
{
    const uint64_t traits[] = {wait->id, wait->turns, wait->runtime.lock_address,
                               (uintptr_t)wait->runtime.stack.frames};
    return hash_bytes(traits, sizeof traits);
}

/* The innermost frame outside the packages that implement Go's locks, or NULL. */
static const struct program_frame *find_lock_call(struct program_stack stack)
{
    for (size_t i = 0; i < stack.depth; i++) {
        const char *function = stack.frames[i].function;
        if (!text_after(function, "sync.") && !text_after(function, "internal/"))
            return &stack.frames[i];
    }
    return NULL;
}

static bool has_likely_owner(const struct task_snapshot *look, struct program_stack stack)
{
    const struct program_frame *call = find_lock_call(stack);
    const union map_value *line =
        call ? map_find(&look->last_lines, (uintptr_t)call->function) : NULL;
    return line && line->number >= call->line;
}

/* Fills `locks` with the flags of each. Returns how many have none. */
static size_t flag_locks(const struct task_snapshot *first, const struct task_snapshot *second,
                         struct map *locks)
{
    AUTO_MAP struct map later = {0};
    vec_each (wait, &second->waits)
        map_put(&later, hash_wait(wait));
    vec_each (wait, &first->waits)
        map_put(locks, lock_of(&wait->runtime))->number |=
            (map_find(&later, hash_wait(wait)) ? 0 : LOCK_HAS_MOVED) |
            (wait->runtime.may_last || has_likely_owner(second, wait->runtime.stack)
                 ? LOCK_HAS_LIKELY_OWNER
                 : 0);
    size_t count = 0;
    map_each (slot, locks)
        count += !slot->value.number;
    return count;
}

static void add_groups(struct wait_graph *graph, const struct waiter *model,
                       const struct task_snapshot *look)
{
    AUTO_MAP struct map index = {0};
    vec_each (wait, &look->waits) {
        const uint64_t key = hash_mix(hash_mix(0, wait->runtime.lock_address),
                                      (uintptr_t)wait->runtime.stack.frames);
        struct waiter *group = vec_find_or_add(&graph->waiters, &index, key, *model);
        group->runtime = wait->runtime;
        group->tasks.noun = wait->noun;
        if (group->tasks.count++ < NAMED_TASK_IDS)
            group->tasks.ids[group->tasks.count - 1] = wait->id;
    }
}

void task_locks_judge(struct wait_graph *graph, size_t thread, const struct task_snapshot *first,
                      struct task_snapshot *second, int64_t waited_ns)
{
    const struct waiter *main = &graph->waiters.items[thread];
    const size_t count = graph->waiters.count;
    bool is_running = false, has_stuck_thread = false;
    for (const struct waiter *waiter = main;
         waiter < graph->waiters.items + count && waiter->facts.pid == main->facts.pid; waiter++) {
        is_running |= waiter->facts.kind == WAIT_RUNNING;
        has_stuck_thread |= waiter_is_stuck_itself(waiter);
        task_snapshot_add_other(second, waiter->runtime.stack);
    }
    AUTO_MAP struct map locks = {0};
    const size_t suspects = flag_locks(first, second, &locks);
    const bool may_be_stuck = !second->is_cut && !has_stuck_thread && (!is_running || suspects > 1);

    add_groups(
        graph,
        &(struct waiter){.facts = {.pid = main->facts.pid, .state = 'S', .kind = WAIT_RUNTIME_LOCK},
                         .process_name = main->process_name,
                         .process_threads = main->process_threads,
                         .may_be_slow = true,
                         .lacks_holder = true,
                         .waited_ns = waited_ns},
        first);
    for (size_t i = count; i < graph->waiters.count; i++) {
        struct waiter *group = &graph->waiters.items[i];
        const uint64_t flags = map_put(&locks, lock_of(&group->runtime))->number;
        group->steady = !(flags & LOCK_HAS_MOVED);
        group->moving = group->has_new_owner = !group->steady && !second->is_cut;
        group->is_lock_stuck = may_be_stuck && !flags;
    }
}
