/*
 * Node, or rather its V8. A stack is named in these stages:
 *
 *   frames.c      finds the closure, and the code or bytecode, of each frame
 *   call_site.c   checks that those agree, and caches the result
 *   receiver.c    finds the type of the object whose method it is
 *   code.c        finds the source position, and the functions that are inlined there
 *   function.c    names each function, and script.c gives its file and line
 */

#include "libcore/base/text.h"
#include "libcore/unwind/runtimes/kinds.h"
#include "libcore/unwind/runtimes/node/frames.h"
#include "libcore/unwind/runtimes/node/idle.h"
#include "libcore/unwind/runtimes/node/script.h"

/*
 * To be named wrongly from the cache, a closure and its code would both have to be freed, and those
 * of one other function be put in just their places, within this time.
 */
#define RECENT_NS (100 * MILLISECOND_NS)

static bool open_node(struct runtime *runtime, struct error *error)
{
    struct v8_layout layout;
    if (!v8_layout_read(runtime->module->image, &layout, error))
        return false;
    runtime->state =
        NEW(struct v8, .runtime = runtime, .memory = runtime->memory, .layout = layout);
    return true;
}

static void close_node(struct runtime *runtime)
{
    struct v8 *v8 = runtime->state;
    v8_forget_recent(v8);
    v8_forget_scripts(v8);
    map_free(&v8->idle_calls);
    free(v8);
}

/* A build may link libuv, and the locks that V8 has from Abseil, as shared libraries. */
static bool owns_module(UNUSED const struct runtime *runtime, const struct code_module *module)
{
    return node_is_libuv(module) || text_after(text_base_name(module->module.path), "libabsl_");
}

static enum step step(struct runtime *runtime, struct unwind_cursor *cursor)
{
    struct v8 *v8 = runtime->state;
    /* That is so at the start of each stack. */
    if (!cursor->after_call && clock_now_ns() > v8->recent.since_ns + RECENT_NS) {
        v8_forget_recent(v8);
        v8->recent.since_ns = clock_now_ns();
    }
    return v8_step(v8, cursor);
}

static void finish(struct runtime *runtime, UNUSED const struct thread_snapshot *thread,
                   struct captured_stack *stack)
{
    ((struct v8 *)runtime->state)->last_stack = stack;
}

static void explain_wait(struct runtime *runtime, UNUSED const struct thread_snapshot *thread,
                         const struct task_position *position, struct runtime_wait *wait)
{
    struct v8 *v8 = runtime->state;
    if (v8->last_stack)
        node_explain_wait(v8, v8->last_stack, position, wait);
}

const struct runtime_kind node_runtime = {.module_name = "[node]",
                                          .library = "libnode.so*",
                                          .recognize = v8_describes_itself,
                                          .open = open_node,
                                          .close = close_node,
                                          .owns_module = owns_module,
                                          .step = step,
                                          .finish = finish,
                                          .explain_wait = explain_wait,
                                          .retries_waits = true};
