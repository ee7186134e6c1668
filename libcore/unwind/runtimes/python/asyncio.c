#include "libcore/unwind/runtimes/python/asyncio.h"

#include "libcore/base/text.h"
#include "libcore/unwind/runtimes/python/frames.h"
#include "libcore/unwind/runtimes/python/objects.h"

enum { MAX_TASKS = 1 << 20, MAX_AWAITS = 256, MAX_TASK_WORDS = 32 };
/* Marks an entry of `tasks.listed` as a weak reference to its task. */
enum { IS_WEAK = 1 };

/* The section .AsyncioDebug of the module _asyncio, from 3.14 on. */
struct asyncio_debug {
    struct {
        uint64_t size, name, awaited_by, is_task, awaited_by_is_set, coroutine, node;
    } task;
    struct {
        uint64_t size, tasks;
    } interpreter;
    struct {
        uint64_t size, running_loop, running_task, tasks;
    } thread;
};

static bool read_debug_section(const struct code_module *module, struct asyncio_debug *debug)
{
    uint64_t offset;
    return module->image && image_find_section(module->image, ".AsyncioDebug", &offset) &&
           image_read(module->image, offset, debug, sizeof *debug) == sizeof *debug;
}

static bool find_lists(struct python *python)
{
    const struct runtime *runtime = python->runtime;
    struct asyncio_debug debug;
    if (!python->tasks.node &&
        vec_any(range, &runtime->code->ranges,
                (range->module == runtime->module ||
                 text_after(text_base_name(range->module->module.path), "_asyncio.")) &&
                    read_debug_section(range->module, &debug))) {
        python->tasks.coroutine = (uint32_t)debug.task.coroutine;
        python->tasks.node = (uint32_t)debug.task.node;
        python->tasks.interpreter_list = (uint32_t)debug.interpreter.tasks;
        python->tasks.thread_list = (uint32_t)debug.thread.tasks;
    }
    return python->tasks.node;
}

/* The list is a ring, and each node begins with the pointer to the next. */
static void add_list(struct python *python, uint64_t head, struct map *seen)
{
    for (uint64_t node = runtime_word(python->memory, head);
         node && node != head && seen->count < MAX_TASKS && !map_put(seen, node)->number++;
         node = runtime_word(python->memory, node))
        vec_push(&python->tasks.listed, (node - python->tasks.node) & ~(uint64_t)IS_WEAK);
}

/* From 3.14 on, the weak set has only those tasks that are not implemented in C. */
static void find_tasks(struct python *python)
{
    const uint64_t interpreter = python_main_interpreter(python);
    python_addresses *listed = &python->tasks.listed;
    listed->count = 0;
    const uint64_t weak_set = python_find_global(
        python, interpreter, "asyncio.tasks",
        python_is_from(python, 12) ? "_scheduled_tasks" : "_all_tasks", &python->tasks.weak_set);
    if (!weak_set)
        return;
    python_list_set(python, python_attribute(python, weak_set, "data"), listed);
    vec_each (reference, listed)
        *reference |= IS_WEAK;
    if (!python_is_from(python, 14) || !find_lists(python))
        return;
    AUTO_MAP struct map seen = {0};
    add_list(python, interpreter + python->tasks.interpreter_list, &seen);
    python_search_thread(python, 0);
    map_each (slot, &python->threads.by_tid) {
        const struct python_thread *thread = slot->value.pointer;
        for (size_t i = 0; i < thread->state_count; i++)
            add_list(python, thread->states[i] + python->tasks.thread_list, &seen);
    }
}

struct task_fields {
    uint64_t awaited, coroutine, name;
};

/*
 * No header has the struct of a Task, and patch releases have added to it. These three fields have
 * always been side by side, though, just before its context.
 */
static void find_fields(struct python *python, uint64_t task)
{
    for (uint32_t i = 3; i < MAX_TASK_WORDS && !python->tasks.coroutine; i++) {
        uint64_t words[3];
        if (runtime_read_cached(python->memory, task + (uint64_t)i * PYTHON_WORD, words,
                                sizeof words) &&
            python_has_type(python, words[0], "coroutine") &&
            (python_has_type(python, words[2], "_contextvars.Context") ||
             python_has_type(python, words[2], "Context")))
            python->tasks.coroutine = i * PYTHON_WORD;
    }
}

/* All zero if it is no task. */
static struct task_fields read_fields(struct python *python, uint64_t task)
{
    struct task_fields fields = {0};
    if (python_is_instance(python, task, "_asyncio.Task")) {
        find_fields(python, task);
        if (python->tasks.coroutine)
            runtime_read_cached(python->memory, task + python->tasks.coroutine - PYTHON_WORD,
                                &fields, sizeof fields);
    } else if (python_is_instance(python, task, "Task")) {
        fields = (struct task_fields){.awaited = python_attribute(python, task, "_fut_waiter"),
                                      .coroutine = python_attribute(python, task, "_coro"),
                                      .name = python_attribute(python, task, "_name")};
    }
    return fields;
}

/* Each of these has what it wraps as its first field. */
static uint64_t unwrap(struct python *python, uint64_t awaitable)
{
    static const char *const wrappers[] = {"anext_awaitable", "coroutine_wrapper",
                                           "async_generator_asend", "async_generator_athrow"};
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (python_has_type(python, awaitable, wrappers[i]))
            awaitable = runtime_word(python->memory, awaitable + python->layout.object.header_size);
    return awaitable;
}

/* Outermost first. It is empty if the coroutine is running or done. */
static void follow_awaits(struct python *python, uint64_t coroutine, struct python_chain *chain)
{
    const uint64_t depth = (uint64_t)python->layout.generator.awaited_depth * PYTHON_WORD;
    struct python_frame frame;
    chain->frames.count = 0;
    while (chain->frames.count < MAX_AWAITS &&
           python_read_suspended_frame(python, unwrap(python, coroutine), &frame) &&
           !vec_any(outer, &chain->frames, outer->address == frame.address)) {
        vec_push(&chain->frames, frame);
        if (frame.offset < (int64_t)frame.code->body_offset)
            break;
        coroutine = python_untagged(runtime_word(python->memory, frame.stack_top - depth));
    }
    chain->is_cut = chain->frames.count == MAX_AWAITS;
}

static void read_awaits(struct python *python, uint64_t coroutine, struct python_chain *chain)
{
    do
        follow_awaits(python, coroutine, chain);
    while (!python_check_chain(python, chain));
}

/* The name of another task would keep equal tasks apart, so that of its function stands for it. */
static void describe_state(struct python *python, const struct task_fields *fields,
                           const struct python_chain *chain, struct buffer *out)
{
    struct python_code *innermost = chain->frames.items[chain->frames.count - 1].code;
    const uint64_t other = read_fields(python, fields->awaited).coroutine;
    if (!fields->awaited || python_has_type(python, fields->awaited, "NoneType")) {
        buffer_add_text(out, "ready");
    } else if (other) {
        struct python_chain awaited = {0};
        read_awaits(python, other, &awaited);
        buffer_printf(out, "awaits %s%.60s", awaited.frames.count ? "task " : "a task",
                      awaited.frames.count ? buffer_text(&awaited.frames.items[0].code->name) : "");
        vec_free(&awaited.frames);
    } else if (strstr(buffer_text(&innermost->file), "/asyncio/") &&
               !python_code_is(innermost, "futures.py", "__await__")) {
        buffer_printf(out, "awaits %.60s", buffer_text(&innermost->name));
    } else {
        const struct python_name type =
            python_type_name(python, python_type_of(python, fields->awaited));
        buffer_printf(out, "awaits %.60s",
                      strcmp(type.text, "_GatheringFuture") == 0
                          ? "gather"
                          : text_after(type.text, "_asyncio.") ?: type.text);
    }
}

/* From 3.12 on, a task that was given no name has only its number until somebody asks. */
static bool read_name(struct python *python, uint64_t name, struct buffer *out)
{
    const uint64_t number = python_read_number(python, name);
    if (!number)
        return python_read_string(python, name, out, NULL);
    buffer_add_text(out, "Task-");
    buffer_add_unsigned(out, number, 0);
    return true;
}

/* No owner is recorded, and it may rightly hold one across a long await. */
static struct runtime_wait explain_await(const struct python_chain *chain)
{
    struct python_code *innermost = chain->frames.items[chain->frames.count - 1].code;
    return strstr(buffer_text(&innermost->file), "/asyncio/") &&
                   python_code_is(innermost, "locks.py", "acquire")
               ? (struct runtime_wait){.kind = RUNTIME_WAIT_LOCK,
                                       .object = "asyncio lock or semaphore",
                                       .may_last = true}
               : (struct runtime_wait){0};
}

static bool visit_task(struct python *python, uint64_t task, struct python_chain *chain,
                       struct task_visitor visitor)
{
    const struct task_fields fields = read_fields(python, task);
    read_awaits(python, fields.coroutine, chain);
    if (!chain->frames.count)
        return true;
    struct captured_stack *stack = python->tasks.stack;
    stack->depth = 0;
    if (chain->is_cut)
        captured_stack_add(stack, frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN), 0);
    for (size_t i = chain->frames.count; i-- > 0;) {
        const struct python_frame *frame = &chain->frames.items[i];
        captured_stack_add(stack, python_code_place(python, frame->code, frame->offset)->frame, 0);
    }
    AUTO_BUFFER struct buffer name = {0}, state = {0};
    describe_state(python, &fields, chain, &state);
    return visitor.visit(visitor.context, python->runtime,
                         &(struct runtime_task){.id = task,
                                                .name = read_name(python, fields.name, &name)
                                                            ? buffer_text(&name)
                                                            : NULL,
                                                .state = buffer_text(&state),
                                                .wait = explain_await(chain),
                                                .stack = stack});
}

bool python_list_tasks(struct runtime *runtime, uint64_t *position, struct task_visitor visitor)
{
    struct python *python = runtime->state;
    const python_addresses *listed = &python->tasks.listed;
    struct python_chain chain = {0};
    if (!*position)
        find_tasks(python);
    if (listed->count && !python->tasks.stack)
        python->tasks.stack = alloc_zeroed(1, sizeof *python->tasks.stack);
    for (bool goes_on = true; goes_on && *position < listed->count;) {
        const uint64_t entry = listed->items[(*position)++];
        python_trim_codes(python);
        goes_on = visit_task(
            python,
            entry & IS_WEAK
                ? runtime_word(python->memory, entry - IS_WEAK + python->layout.weakref_object)
                : entry,
            &chain, visitor);
    }
    vec_free(&chain.frames);
    return *position >= listed->count;
}
