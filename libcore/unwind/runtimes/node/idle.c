#include "libcore/unwind/runtimes/node/idle.h"

#include "libcore/base/text.h"

bool node_is_libuv(const struct code_module *module)
{
    return text_after(text_base_name(module->module.path), "libuv.so");
}

/* Whether a frame is in one of the two functions in which libuv's and Node's threads await work. */
static bool is_in_idle_call(struct v8 *v8, const struct code_module *module, struct frame frame)
{
    enum { UNSEEN, OTHER, IDLE };
    static const char *const names[] = {"uv_cond_wait", "uv_sem_wait"};
    uint64_t *known = &map_put(&v8->idle_calls, hash_mix(frame.module, frame.offset))->number;
    if (*known == UNSEEN) {
        const struct code_extent *function = image_function_at(module->image, frame.offset);
        *known = OTHER;
        for (size_t i = 0; function && i < COUNT_OF(names); i++) {
            uint64_t start;
            if (image_find_export(module->image, names[i], &start) && start == function->start)
                *known = IDLE;
        }
    }
    return *known == IDLE;
}

/*
 * Beneath JavaScript the same calls are not idle: execSync() runs an event loop of its own. And a
 * pool's thread waits for work right in its main function, or in the queue's that this calls.
 */
void node_explain_wait(struct v8 *v8, const struct captured_stack *stack,
                       const struct task_position *position, struct runtime_wait *wait)
{
    enum { MAX_POOL_FRAMES = 3 };
    const struct code_module *innermost = NULL;
    struct frame waiting = {0};
    size_t count = 0;
    for (const struct frame *frame = stack->frames; frame < stack->frames + stack->depth; frame++) {
        if (frame->module == MODULE_RUNTIME || frame->module == MODULE_PSEUDO)
            return;
        const struct code_module *module = runtime_module_of(v8->runtime, *frame);
        if (module && !module_is_libc(&module->module) && !count++) {
            innermost = module;
            waiting = *frame;
        }
    }
    if (!position->in_call || !innermost || !innermost->image ||
        !(innermost == v8->runtime->module || node_is_libuv(innermost)))
        return;
    const char *call = syscall_find(syscall_id(position->number, false))->name ?: "";
    const bool is_loop = text_after(call, "epoll_wait") || text_after(call, "epoll_pwait");
    if (is_loop || (count <= MAX_POOL_FRAMES && is_in_idle_call(v8, innermost, waiting)))
        runtime_set_wait(wait, RUNTIME_WAIT_IDLE, is_loop ? "event loop" : "thread pool", 0);
}
