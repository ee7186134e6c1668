/*
 * Lists the goroutines that are on no thread.
 *
 * There can be a million, so they are copied a batch at a time: the g's, their stacks, and the g's
 * again. A stack is of one moment if its g has not changed, since a goroutine cannot run, nor its
 * stack move, without that. One that has changed, or is deep, is copied again by itself.
 */

#include "libcore/linux/arch.h"
#include "libcore/unwind/runtimes/go/go.h"

enum { BATCH_COUNT = 64, USUAL_STACK_BYTES = 8 << 10, MAX_STACK_BYTES = 1 << 20, MAX_RETRIES = 3 };

struct goroutine_copy {
    struct go_g g;
    struct memory_copy stack;
    bool is_listed; /* it is alive, and on no thread */
    bool is_sound;  /* its stack is whole, and of one moment */
};

/* The collector marks a goroutine as waiting while that works on g0, but it keeps its m. */
static bool is_off_threads(const struct go_g *g)
{
    return !g->m && (g->status == G_RUNNABLE || g->status == G_WAITING ||
                     g->status == G_PREEMPTED || g->status == G_LEAKED);
}

static size_t size_of_stack(const struct go_g *g)
{
    return range_has(g->stack, g->sp) ? MIN(g->stack.end - g->sp, (uint64_t)MAX_STACK_BYTES) : 0;
}

static bool parse_g(const struct go_layout *layout, const struct read_request *request,
                    struct go_g *g)
{
    return request->is_done && go_parse_g(layout, request->address, request->out, g);
}

/* Each copy has its address. Their stacks are kept in `bytes`, and none has more than `limit`. */
static void copy_goroutines(struct runtime *runtime, struct goroutine_copy *copies, size_t count,
                            size_t limit, struct buffer *bytes)
{
    struct go_state *go = runtime->state;
    const struct go_layout *layout = &go->layout;
    struct read_request gs[BATCH_COUNT], stacks[BATCH_COUNT];
    struct goroutine_copy *owners[BATCH_COUNT];
    char *next = buffer_reserve(bytes, count * (layout->g_size + limit));
    for (size_t i = 0; i < count; i++, next += layout->g_size)
        gs[i] = (struct read_request){
            .address = copies[i].g.address, .out = next, .size = layout->g_size};
    runtime_batch_read(&go->batch, runtime->memory, gs, count);

    size_t wanted = 0;
    for (size_t i = 0; i < count; i++) {
        struct goroutine_copy *copy = &copies[i];
        copy->is_sound = false;
        copy->is_listed = parse_g(layout, &gs[i], &copy->g) && is_off_threads(&copy->g);
        const size_t size = copy->is_listed ? size_of_stack(&copy->g) : 0;
        if (!size || size > limit)
            continue;
        copy->stack = (struct memory_copy){.address = copy->g.sp, .bytes = next, .size = size};
        stacks[wanted] = (struct read_request){.address = copy->g.sp, .out = next, .size = size};
        gs[wanted] = gs[i];
        owners[wanted++] = copy;
        next += size;
    }
    runtime_batch_read(&go->batch, runtime->memory, stacks, wanted);
    runtime_batch_read(&go->batch, runtime->memory, gs, wanted);

    for (size_t i = 0; i < wanted; i++) {
        struct go_g again;
        owners[i]->is_sound = stacks[i].is_done && parse_g(layout, &gs[i], &again) &&
                              memcmp(&again, &owners[i]->g, sizeof again) == 0;
    }
}

struct go_wait_evidence go_walk_stack(struct runtime *runtime, struct unwind_cursor *cursor)
{
    struct go_state *go = runtime->state;
    struct go_wait_evidence evidence = {0};
    if (!go->stack)
        go->stack = alloc_zeroed(1, sizeof *go->stack);
    go->stack->depth = 0;
    cursor->stack = go->stack;
    cursor->map = runtime->code;
    enum step result = STEP_TAKEN;
    while (result == STEP_TAKEN && go->stack->depth < MAX_STACK_FRAMES - MAX_FRAMES_IN_STEP) {
        const struct go_site site = go_add_frame(runtime, cursor);
        go_add_wait_evidence(&evidence, &site, cursor->registers.values[cursor->registers.abi->sp]);
        result = site.entry ? go_step_on_stack(cursor, &site) : STEP_FAILED;
    }
    if (result != STEP_OUTERMOST)
        captured_stack_add(go->stack, frame_of_pseudo(PSEUDO_CUT), 0);
    return evidence;
}

static bool visit(struct runtime *runtime, struct goroutine_copy *copy, struct task_visitor visitor)
{
    const struct go_state *go = runtime->state;
    const struct go_g *g = &copy->g;
    if (!copy->is_sound)
        copy->stack = (struct memory_copy){0};
    const struct memory memory = memory_of_copy(&copy->stack);
    struct unwind_cursor cursor = {
        .memory = &memory,
        .registers = arch_registers_from_position(&(struct task_position){0}, false)};
    go_resume_at(&cursor, g);
    const struct go_wait_evidence evidence = go_walk_stack(runtime, &cursor);
    if (!copy->is_sound) {
        go->stack->depth = 0;
        captured_stack_add(go->stack, frame_of_pseudo(PSEUDO_TORN), 0);
    }
    go_add_creator(runtime, go->stack, g);
    /* The runtime's count has only eight bits, but a goroutine that runs also writes its stack. */
    const struct runtime_task task = {
        .id = g->id,
        .state = go_describe_state(runtime, g),
        .turns = hash_mix(hash_bytes(copy->stack.bytes, copy->stack.size), g->tracking_seq + 1U),
        .wait = go_explain_goroutine(runtime, g, &evidence, &memory),
        .stack = go->stack};
    return visitor.visit(visitor.context, runtime, &task);
}

/* The list only grows, but it moves as it does. Returns how many there are from `position` on. */
static size_t copy_batch(struct runtime *runtime, uint64_t position, struct goroutine_copy *copies)
{
    struct go_state *go = runtime->state;
    uint64_t addresses[BATCH_COUNT];
    struct {
        uint64_t items, count;
    } allgs;
    if (!runtime_read(runtime->memory, go->allgs, &allgs, sizeof allgs) || position >= allgs.count)
        return 0;
    const size_t count = MIN(allgs.count - position, COUNT_OF(addresses));
    if (!runtime_read(runtime->memory, allgs.items + position * sizeof *addresses, addresses,
                      count * sizeof *addresses))
        return 0;
    for (size_t i = 0; i < count; i++)
        copies[i].g.address = addresses[i];
    copy_goroutines(runtime, copies, count, USUAL_STACK_BYTES, &go->batch_bytes);
    return count;
}

bool go_list_goroutines(struct runtime *runtime, uint64_t *position, struct task_visitor visitor)
{
    struct go_state *go = runtime->state;
    struct goroutine_copy copies[BATCH_COUNT];
    if (!go_find_roots(runtime))
        return true;
    for (size_t count; (count = copy_batch(runtime, *position, copies));) {
        for (struct goroutine_copy *copy = copies; copy < copies + count; copy++) {
            ++*position;
            for (int i = 0; i < MAX_RETRIES && copy->is_listed && !copy->is_sound; i++)
                copy_goroutines(runtime, copy, 1, MAX_STACK_BYTES, &go->single_bytes);
            if (copy->is_listed && !visit(runtime, copy, visitor))
                return false;
        }
        /* The list keeps its dead goroutines, and may have little else. */
        if (count == BATCH_COUNT && visitor.deadline_ns && clock_now_ns() > visitor.deadline_ns)
            return false;
    }
    return true;
}
