/*
 * Follows a thread from g0 to its goroutine's stack, and back for a callback from C.
 *
 * That is exact for a thread that is blocked, or whose other stack has been copied by a plan.
 * Otherwise a sample has just one stack, and its thread has gone on since. The other is then read
 * in the process, and joined in two cases, if the goroutine has left its stack at the same place:
 *
 * - The thread has begun no call of C since before the sample. It is then in the same call.
 * - It is running, and the last several samples have found the same function called from that
 *   place, and the same frames beyond it, and none has ever found others. That is marked as a
 *   guess.
 *
 * Otherwise a pseudo-frame stands for what is missing.
 */

#include "libcore/linux/proc/procfs.h"
#include "libcore/unwind/runtimes/go/go.h"

enum { MIN_EQUAL_JOINS = 8, MAX_ALIGNMENT_BYTES = 128 };

/* A frame that changes stacks has a part on each. This is what the first says of the second. */
struct stack_switch {
    const struct go_site *site;
    uint64_t g;     /* 0 if it does not say */
    uint64_t place; /* its stack pointer or frame pointer, or for asmcgocall its depth; or 0 */
};

/* Where the second part is now. */
struct switch_target {
    struct go_m m;
    struct go_g g;
    uint64_t sp;
};

bool go_is_one_moment(const struct runtime *runtime, const struct thread_snapshot *thread)
{
    const struct go_state *go = runtime->state;
    return thread->moment == MOMENT_NOW || go_has_copies(runtime) || go->has_changed_stacks;
}

static uint64_t sp_of(const struct unwind_cursor *cursor)
{
    return cursor->registers.values[cursor->registers.abi->sp];
}

/* asmcgocall keeps the g on g0. If it was called on g0, it keeps 0 and the old stack pointer. */
static bool read_asmcgocall(const struct unwind_cursor *cursor, struct stack_switch *change)
{
    const struct abi *abi = cursor->registers.abi;
    const unsigned place_slot = abi->link ? 8 : change->site->version < 22 ? 40 : 0;
    const unsigned g_slot = abi->link ? 0 : place_slot + 8;
    return cursor->after_call &&
           memory_read_word(cursor->memory, abi, sp_of(cursor) + g_slot, &change->g) &&
           memory_read_word(cursor->memory, abi, sp_of(cursor) + place_slot, &change->place);
}

static struct stack_switch read_switch(const struct unwind_cursor *cursor,
                                       const struct go_site *site)
{
    enum { R12 = 12, X20 = 20 };
    const struct registers *registers = &cursor->registers;
    const unsigned number = site->role == ROLE_SYSTEMSTACK ? registers->abi->fp
                            : registers->abi->link         ? X20
                                                           : R12;
    struct stack_switch change = {.site = site};
    if (site->role == ROLE_ASMCGOCALL)
        return read_asmcgocall(cursor, &change) ? change : (struct stack_switch){.site = site};
    if (site->role != ROLE_MORESTACK && registers_has(registers, number))
        change.place = registers->values[number];
    return change;
}

/* The stack pointer of cgocallback's part on g0. An outer callback's is saved in the inner. */
static uint64_t find_callback_sp(struct runtime *runtime, const struct go_m *m)
{
    const struct go_state *go = runtime->state;
    return go->outer_callback_sp ?: go_read_g0_sp(runtime, m);
}

/* False if the thread is seen to be elsewhere by now. */
static bool find_target(struct runtime *runtime, const struct unwind_cursor *cursor,
                        const struct stack_switch *change, struct switch_target *target)
{
    const bool is_now = go_is_one_moment(runtime, cursor->thread);
    const struct go_g *g = &target->g;
    if (!go_read_current(runtime, cursor->thread->inner_tid, &target->m, &target->g))
        return false;
    target->sp = g->sp;
    switch (change->site->role) {
    case ROLE_SYSTEMSTACK:
        return g->sp && go_find_site(runtime, g->pc).role == ROLE_SYSTEMSTACK_SWITCH &&
               (is_now || (g->bp == change->place && g->status != G_SYSCALL));
    case ROLE_ASMCGOCALL:
        target->sp = g->stack.end - change->place;
        return g->address == change->g &&
               (is_now || (g->sp == target->sp && g->status == G_SYSCALL));
    case ROLE_CALLS_VDSO:
        target->sp = change->place;
        return target->m.vdso_sp == change->place + change->site->frame_size +
                                        (cursor->registers.abi->link ? 0 : sizeof(uint64_t));
    case ROLE_CGOCALLBACK:
        target->sp = find_callback_sp(runtime, &target->m);
        return range_has(g->stack, change->place) && (is_now || g->status == G_RUNNING);
    default:
        return is_now && g->sp;
    }
}

/* The cursor's memory has to have both stacks. */
static enum step cross(struct runtime *runtime, struct unwind_cursor *cursor,
                       const struct go_site *site, const struct switch_target *target)
{
    struct go_state *go = runtime->state;
    struct registers *registers = &cursor->registers;
    const struct abi *abi = registers->abi;
    if (site->role == ROLE_MORESTACK) {
        go_resume_at(cursor, &target->g);
        return STEP_TAKEN;
    }
    registers_set(registers, abi->sp, target->sp);
    const enum step result = go_leave_frame(cursor, site);
    if (site->role != ROLE_CGOCALLBACK)
        return result;
    return memory_read_word(cursor->memory, abi, target->sp + (abi->link ? 16 : 0),
                            &go->outer_callback_sp) &&
                   go_find_site(runtime, registers->values[abi->pc]).role == ROLE_CROSSCALL
               ? result
               : STEP_FAILED;
}

struct both_stacks {
    struct runtime *runtime;
    const struct memory *first;
};

static bool read_both_stacks(void *context, uint64_t address, void *out, size_t size)
{
    const struct both_stacks *stacks = context;
    struct runtime_memory *memory = stacks->runtime->memory;
    return go_has_copies(stacks->runtime)
               ? runtime_read_frames(memory, address, out, size) ||
                     stacks->first->read(stacks->first->context, address, out, size)
               : runtime_read_cached(memory, address, out, size);
}

/* Adds all the remaining frames. False if it gets nowhere. */
static bool walk_other_stack(struct runtime *runtime, struct unwind_cursor cursor,
                             const struct go_site *site, const struct switch_target *target)
{
    struct go_state *go = runtime->state;
    struct both_stacks stacks = {.runtime = runtime, .first = cursor.memory};
    const struct memory memory = {.read = read_both_stacks, .context = &stacks};
    cursor.memory = &memory;
    go->has_changed_stacks = true;
    const bool has_crossed = cross(runtime, &cursor, site, target) == STEP_TAKEN;
    if (has_crossed)
        unwind(&cursor);
    go->has_changed_stacks = false;
    go->outer_callback_sp = 0;
    return has_crossed;
}

static uint64_t key_of(const struct stack_switch *change)
{
    return hash_mix(hash_mix(change->site->entry, change->g), change->place);
}

static bool is_running(const struct runtime *runtime, pid_t tid)
{
    struct task_position position;
    return proc_read_position(runtime->pid, tid, &position) && position.running;
}

/* For a thread that has gone on. `first` is the innermost frame that was read in the process. */
static bool may_join(struct runtime *runtime, const struct unwind_cursor *cursor,
                     const struct stack_switch *change, const struct switch_target *before,
                     size_t first)
{
    struct go_state *go = runtime->state;
    const struct thread_snapshot *thread = cursor->thread;
    struct captured_stack *stack = cursor->stack;
    struct switch_target after;
    if (!find_target(runtime, cursor, change, &after) || after.sp != before->sp ||
        after.g.id != before->g.id || after.m.cgo_calls != before->m.cgo_calls)
        return false;
    if (change->site->role == ROLE_ASMCGOCALL &&
        go_history_find(&go->counters, after.m.address).since_ns < thread->time_ns)
        return true;
    if (thread->moment != MOMENT_RECENT || captured_stack_is_cut(stack) ||
        go_history_find(&go->callees, key_of(change)).count < MIN_EQUAL_JOINS ||
        !is_running(runtime, thread->tid))
        return false;
    const struct go_reading reading = go_history_add(
        &go->joins, key_of(change),
        hash_bytes(stack->frames + first, (stack->depth - first) * sizeof(struct frame)));
    stack->frames[first].guessed = true;
    return !reading.has_varied && reading.count >= MIN_EQUAL_JOINS;
}

/* The collector may shrink a goroutine's stack while its thread sleeps on g0, and reuse the old. */
static bool has_same_stack(struct runtime *runtime, const struct go_g *before)
{
    struct go_g after;
    return go_read_g(runtime, before->address, &after) && after.stack.start == before->stack.start;
}

/* STEP_FAILED leaves the stack and the cursor as they were. */
static enum step follow(struct runtime *runtime, struct unwind_cursor *cursor,
                        const struct stack_switch *change)
{
    struct go_state *go = runtime->state;
    const bool is_now = go_is_one_moment(runtime, cursor->thread);
    const size_t first = cursor->stack->depth;
    struct switch_target target;
    if (!is_now && !change->place)
        return STEP_FAILED;
    /* A sample in the frame itself says nothing of what it calls. */
    if (!is_now && cursor->after_call)
        go_history_add(&go->callees, key_of(change), go_find_callee(runtime, cursor->stack));
    if (!find_target(runtime, cursor, change, &target))
        return STEP_FAILED;
    if (go->has_changed_stacks) {
        struct unwind_cursor crossed = *cursor;
        if (cross(runtime, &crossed, change->site, &target) != STEP_TAKEN)
            return STEP_FAILED;
        *cursor = crossed;
        return STEP_TAKEN;
    }
    if (walk_other_stack(runtime, *cursor, change->site, &target) &&
        (is_now ? has_same_stack(runtime, &target.g)
                : may_join(runtime, cursor, change, &target, first)))
        return STEP_OUTERMOST;
    cursor->stack->depth = first;
    return STEP_FAILED;
}

static bool has_preempted(struct runtime *runtime, const struct captured_stack *stack)
{
    for (size_t i = 0; i < stack->depth; i++)
        if (go_site_of_frame(runtime, stack->frames[i]).role == ROLE_PREEMPTS)
            return true;
    return false;
}

/* In the frame's first and last instructions, the thread is on the goroutine's stack. */
static bool is_on_goroutine_stack(struct runtime *runtime, const struct unwind_cursor *cursor)
{
    struct go_g g;
    return go_read_current(runtime, cursor->thread->inner_tid, &(struct go_m){0}, &g) &&
           range_has(g.stack, sp_of(cursor));
}

enum step go_step_from_g0(struct runtime *runtime, struct unwind_cursor *cursor,
                          const struct go_site *site)
{
    if (go_is_one_moment(runtime, cursor->thread) && is_on_goroutine_stack(runtime, cursor))
        return go_leave_frame(cursor, site);
    /* To preempt a goroutine, morestack leaves it for good, as mcall does. */
    if (site->role == ROLE_MORESTACK && has_preempted(runtime, cursor->stack))
        return STEP_OUTERMOST;
    const struct stack_switch change = read_switch(cursor, site);
    /* It was called on g0, and has only aligned the stack pointer. */
    if (site->role != ROLE_SYSTEMSTACK && !change.g && cursor->after_call &&
        change.place - sp_of(cursor) <= MAX_ALIGNMENT_BYTES) {
        registers_set(&cursor->registers, cursor->registers.abi->sp, change.place);
        return go_leave_frame(cursor, site);
    }
    const enum step result = follow(runtime, cursor, &change);
    if (result != STEP_FAILED)
        return result;
    captured_stack_add(cursor->stack, frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN), 0);
    return STEP_OUTERMOST;
}

/* On a goroutine's stack, cgocallback seems to be called by whatever last left that stack. */
enum step go_step_from_callback(struct runtime *runtime, struct unwind_cursor *cursor,
                                const struct go_site *site)
{
    struct unwind_cursor caller = *cursor;
    if (go_leave_frame(&caller, site) != STEP_TAKEN)
        return STEP_FAILED;
    if (go_find_site(runtime, caller.registers.values[caller.registers.abi->pc]).role !=
        ROLE_CROSSCALL) {
        const enum step result =
            follow(runtime, cursor, &(struct stack_switch){.site = site, .place = sp_of(cursor)});
        if (result != STEP_FAILED)
            return result;
        struct frame unseen = frame_of_pseudo(PSEUDO_NATIVE_UNSEEN);
        unseen.is_interpreter = true;
        captured_stack_add(cursor->stack, unseen, 0);
    }
    *cursor = caller;
    return STEP_TAKEN;
}
