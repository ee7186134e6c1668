/*
 * What a tracer copies of a thread at the moment of an event, besides the stack that it is on: its
 * m, its goroutine, and whichever stack it has left.
 */

#include "libcore/linux/copy_plan/builder.h"
#include "libcore/unwind/runtime_set.h"
#include "libcore/unwind/runtimes/go/go.h"

enum { M = COPY_FIRST_OWN, G, SP, END, VALUE };
enum { STACK_START = 0, STACK_END = 8, LARGEST_VDSO_FRAME = 64 };

/* From SP to the end of G's stack, if SP lies in that. */
static void copy_stack(struct copy_plan *plan)
{
    copy_plan_follow(plan, VALUE, at(G, STACK_START));
    copy_plan_follow(plan, END, at(G, STACK_END));
    COPY_IF (plan, VALUE, COPY_IS_BELOW, at(SP, 0))
        COPY_IF (plan, SP, COPY_IS_BELOW, at(END, 0)) {
            copy_plan_set(plan, END, (struct copy_operand){.base = END, .index = SP, .scale = -1});
            /* On aarch64 a frame pointer is saved just below the stack pointer. */
            copy_plan_array(plan, at(SP, -8), 8, END);
        }
}

static void copy_goroutine(const struct go_layout *layout, struct copy_plan *plan)
{
    copy_plan_bytes(plan, at(G, 0), layout->g_size);
    /* It makes a system call on its own stack, and then the two are equal. */
    copy_plan_follow(plan, SP, at(G, layout->sched_sp));
    copy_plan_follow(plan, VALUE, at(G, layout->g_syscall_sp));
    COPY_IF (plan, SP, COPY_IS_NOT, at(VALUE, 0))
        copy_stack(plan);
    copy_plan_follow(plan, SP, at(COPY_ROOT, layout->m_vdso_sp));
    copy_plan_set(plan, SP, at(SP, -LARGEST_VDSO_FRAME));
    copy_stack(plan);
    /* A callback from C locks it to the thread. */
    copy_plan_follow(plan, VALUE, at(G, layout->g_locked_m));
    COPY_IF (plan, VALUE, COPY_IS_NOT, constant(0)) {
        copy_plan_follow(plan, G, at(COPY_ROOT, layout->m_g0));
        copy_plan_bytes(plan, at(G, 0), layout->g_size);
        copy_plan_follow(plan, SP, at(G, layout->sched_sp));
        copy_stack(plan);
    }
}

void go_plan_copy(const struct runtime *runtime, struct copy_plan *plan)
{
    const struct go_state *go = runtime->state;
    const struct go_layout *layout = &go->layout;
    /* Go opens before its runtime has started. Without steps, it is asked again. */
    if (!go_find_roots((struct runtime *)runtime))
        return;
    copy_plan_follow(plan, M, constant(go->allm));
    COPY_WHILE (plan, M, COPY_IS_NOT, constant(0)) {
        copy_plan_follow(plan, VALUE, at(M, layout->m_procid));
        COPY_IF (plan, VALUE, COPY_IS, at(COPY_TID, 0)) {
            /* As in scheduler.c, an m that a thread of C's has given back does not count. */
            copy_plan_follow(plan, G, at(M, layout->m_curg));
            copy_plan_load(plan, VALUE, at(G, layout->g_status), 1);
            COPY_IF (plan, VALUE, COPY_IS_NOT, constant(G_DEAD))
                COPY_IF (plan, VALUE, COPY_IS_NOT, constant(G_DEAD_EXTRA)) {
                    copy_plan_set(plan, COPY_ROOT, at(M, 0));
                    copy_plan_set(plan, M, constant(0));
                }
        }
        copy_plan_follow(plan, M, at(M, layout->m_alllink));
    }
    COPY_IF (plan, COPY_ROOT, COPY_IS_NOT, constant(0)) {
        copy_plan_bytes(plan, at(COPY_ROOT, 0), layout->m_size);
        copy_goroutine(layout, plan);
    }
}

bool go_has_copies(const struct runtime *runtime)
{
    const struct memory_copies *copies = &runtime->memory->event_copies;
    return copies->count && copies->owner == runtime_copy_owner(runtime);
}
