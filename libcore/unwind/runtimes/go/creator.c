/*
 * The frame that says who created a goroutine.
 *
 * A sample's stack does not hold that. Unless the g was copied with it, by the time that it is read
 * it may have been given to another goroutine. But nearly every function that goroutines start in
 * is started by only one go statement, which holds for them all until a second is seen.
 */

#include "libcore/unwind/runtimes/go/go.h"

/* A traceback joins the name of the compiled function with the line of any inlined there. */
static struct frame name_creator(struct runtime *runtime, uint64_t go_pc)
{
    const struct code_range *range = code_map_find(runtime->code, go_pc);
    struct go_table *table = range ? image_go_table(range->module->image) : NULL;
    struct source_line lines[MAX_INLINED];
    const size_t count =
        table ? go_table_find_lines(table, go_pc - 1 - range->load_address, lines) : 0;
    AUTO_BUFFER struct buffer name = {0};
    return count ? runtime_frame(runtime, buffer_format(&name, "created by %s", lines[0].function),
                                 lines[count - 1].file, lines[count - 1].line)
                 : frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN);
}

static void add_frame(struct runtime *runtime, struct captured_stack *stack, uint64_t go_pc,
                      bool is_guessed)
{
    struct go_state *go = runtime->state;
    const union map_value *known = map_find(&go->creator_index, go_pc);
    if (!known && !go_find_site(runtime, go_pc).entry)
        return;
    struct frame frame = known ? (struct frame){.offset = known->number, .module = MODULE_RUNTIME}
                               : name_creator(runtime, go_pc);
    if (!known && frame.module == MODULE_RUNTIME)
        map_put(&go->creator_index, go_pc)->number = frame.offset;
    frame.guessed = is_guessed;
    captured_stack_add(stack, frame, 0);
}

/* A g that is being reused is dead until it has both of these, and gets its new id last. */
static void note_creator(struct go_state *go, const struct go_g *g)
{
    if (g->status != G_DEAD)
        go_history_add(&go->creators, g->start_pc, g->go_pc);
}

void go_add_creator(struct runtime *runtime, struct captured_stack *stack, const struct go_g *g)
{
    note_creator(runtime->state, g);
    add_frame(runtime, stack, g->go_pc, false);
}

/* Go code keeps its g in r14 or x28, and the goroutine may have left the thread since. */
static bool read_running_g(struct runtime *runtime, const struct thread_snapshot *thread,
                           struct go_g *g)
{
    const unsigned number = thread->registers.abi->link ? 28 : 14;
    return (!go_is_one_moment(runtime, thread) && registers_has(&thread->registers, number) &&
            go_read_g(runtime, thread->registers.values[number], g) && g->id) ||
           go_read_current(runtime, thread->inner_tid, &(struct go_m){0}, g);
}

void go_add_running_creator(struct runtime *runtime, const struct unwind_cursor *cursor)
{
    struct go_state *go = runtime->state;
    const struct thread_snapshot *thread = cursor->thread;
    struct captured_stack *stack = cursor->stack;
    const uint64_t start_pc = go_find_callee(runtime, stack);
    struct go_g g = {0};
    if (go_find_roots(runtime) && read_running_g(runtime, thread, &g)) {
        const bool is_same =
            go_is_one_moment(runtime, thread) ||
            (go_history_add(&go->counters, g.address, g.id).since_ns < thread->time_ns &&
             g.status != G_DEAD && (g.start_pc == start_pc || g.id == 1));
        if (is_same && range_has(g.stack, stack->stack_pointers[stack->depth - 1])) {
            go_add_creator(runtime, stack, &g);
            return;
        }
        note_creator(go, &g);
    }
    const struct go_reading usual = go_history_find(&go->creators, start_pc);
    if (usual.count && !usual.has_varied)
        add_frame(runtime, stack, usual.value, g.start_pc != start_pc);
}
