#include "libcore/unwind/runtimes/ruby/wait.h"

#include "libcore/base/text.h"
#include "libcore/unwind/runtimes/ruby/object.h"
#include "libcore/unwind/runtimes/ruby/stack.h"
#include "libcore/unwind/runtimes/ruby/thread.h"

/* Ruby's own methods that wait. A full SizedQueue's `push` is not here: that is no idleness. */
static const struct waiting_method {
    const char *name;
    const char *receiver; /* the name of its data type, or NULL for any */
    const char *object;
    enum runtime_wait_kind kind;
} waiting_methods[] = {
    {"join", "VM/thread", "Thread", RUNTIME_WAIT_JOIN},
    {"value", "VM/thread", "Thread", RUNTIME_WAIT_JOIN},
    {"pop", "queue", "Queue", RUNTIME_WAIT_IDLE},
    {"pop", "sized_queue", "SizedQueue", RUNTIME_WAIT_IDLE},
    {"sleep", "mutex", "ConditionVariable", RUNTIME_WAIT_IDLE},
    {"sleep", NULL, "sleep", RUNTIME_WAIT_IDLE},
    {"stop", NULL, "Thread.stop", RUNTIME_WAIT_IDLE},
};

static pid_t tid_of(struct ruby *ruby, uint64_t address)
{
    struct ruby_thread thread;
    return address && ruby_read_thread(ruby, address, &thread) ? thread.tid : 0;
}

/*
 * A mutex begins with the fiber that owns it. Each fiber has its execution context inside it, and
 * the waiter's own fiber shows where.
 */
static void explain_mutex(struct ruby *ruby, const struct ruby_thread *thread,
                          const struct ruby_frame *top, struct runtime_wait *wait)
{
    const struct ruby_layout *layout = ruby->layout;
    struct runtime_memory *memory = ruby->memory;
    const uint64_t mutex = ruby_typed_data(ruby, thread->locking_mutex, "mutex");
    const uint64_t fiber = mutex ? runtime_word(memory, mutex) : 0;
    const uint64_t ec = fiber + thread->ec - runtime_word(memory, thread->ec + layout->ec.fiber);
    if (!fiber || runtime_word(memory, ec + layout->ec.fiber) != fiber)
        return;
    /* The address is not the object's, which the GC may move. */
    runtime_set_wait(wait, RUNTIME_WAIT_LOCK,
                     ruby_typed_data(ruby, top->self, "monitor") ? "Monitor" : "Mutex", mutex);
    wait->owner = tid_of(ruby, runtime_word(memory, ec + layout->ec.thread));
}

/* NULL if the method is the program's or an extension's. Some of Ruby's own are in Ruby. */
static const char *core_method_name(const struct ruby *ruby, const struct ruby_frame *frame)
{
    if (frame->iseq)
        return text_after(frame->iseq->file, "<internal:") ? frame->iseq->label : NULL;
    return frame->method && ruby_module_has(ruby, frame->method->function) ? frame->method->name
                                                                           : NULL;
}

static void explain_method(struct ruby *ruby, const struct ruby_thread *thread,
                           const struct ruby_frame *top, struct runtime_wait *wait)
{
    const char *name = core_method_name(ruby, top);
    for (size_t i = 0; name && i < COUNT_OF(waiting_methods); i++) {
        const struct waiting_method *method = &waiting_methods[i];
        if (strcmp(name, method->name) != 0)
            continue;
        const uint64_t data =
            method->receiver ? ruby_typed_data(ruby, top->self, method->receiver) : 0;
        if (method->receiver && !data)
            continue;
        runtime_set_wait(wait, method->kind, method->object, data);
        wait->owner = method->kind == RUNTIME_WAIT_JOIN ? tid_of(ruby, data) : 0;
        wait->has_timeout = thread->status == ruby->layout->status.stopped;
        return;
    }
}

void ruby_explain_wait(struct runtime *runtime, const struct thread_snapshot *snapshot,
                       UNUSED const struct task_position *position, struct runtime_wait *wait)
{
    struct ruby *ruby = runtime->state;
    const struct ruby_thread *thread = ruby_find_thread(ruby, snapshot->inner_tid, NULL);
    CLEANUP(ruby_stack_free) struct ruby_stack stack = {0};
    if (!thread)
        return;
    const uint64_t gvl_owner = ruby_gvl_owner(ruby, thread);
    if (gvl_owner == thread->address)
        return;
    if (ruby_awaits_gvl(ruby, thread)) {
        if (gvl_owner)
            runtime_set_wait(wait, RUNTIME_WAIT_LOCK, "GVL",
                             thread->ractor + ruby->layout->ractor.gvl_owner);
        wait->owner = tid_of(ruby, gvl_owner);
        return;
    }
    if (!ruby_copy_stack(ruby, thread, 0, &stack) || !stack.frames.count)
        return;
    struct ruby_frame *top = &stack.frames.items[stack.frames.count - 1];
    ruby_decode_frame(ruby, &stack, top);
    (thread->locking_mutex ? explain_mutex : explain_method)(ruby, thread, top, wait);
}
