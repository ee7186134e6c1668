#include "libcore/instruments/syscalls/call_stacks.h"

#include "libcore/base/text.h"
#include "libcore/linux/proc/remote_memory.h"
#include "libcore/symbol/symbolizer.h"
#include "libcore/unwind/unwinder.h"

/* The report of an exit can be lost. Those that live on are read again when they are needed. */
enum { MAX_PROCESSES = 16384 };

struct call_stacks {
    struct event_sink sink;
    struct unwinder unwinder;
    struct symbolizer *symbolizer;
    VEC(struct named_frame) named;
};

static void take_module(void *context, const struct event *event)
{
    const struct call_stacks *stacks = context;
    symbolizer_take(stacks->symbolizer, event);
    stacks->sink.take(stacks->sink.context, event);
}

struct call_stacks *call_stacks_new(struct event_sink sink)
{
    struct call_stacks *stacks = alloc_zeroed(1, sizeof *stacks);
    stacks->sink = sink;
    stacks->symbolizer = symbolizer_new(NULL);
    unwinder_init(&stacks->unwinder, (struct event_sink){take_module, stacks}, REPORTS_MOST,
                  (struct time_budget){.percent = 20, .burst_ns = SECOND_NS});
    return stacks;
}

void call_stacks_free(struct call_stacks *stacks)
{
    if (!stacks)
        return;
    unwinder_free(&stacks->unwinder);
    symbolizer_free(stacks->symbolizer);
    vec_free(&stacks->named);
    free(stacks);
}

void call_stacks_change(struct call_stacks *stacks, const struct code_change *change)
{
    struct process_set *set = &stacks->unwinder.processes;
    if (set->by_pid.count > MAX_PROCESSES)
        process_set_clear(set);
    if (change->kind != CODE_MAPPED)
        process_set_remove(set, change->pid);
    if (change->kind == CODE_MAPPED)
        process_set_note_mmap(set, change->pid, change->pid, &change->region);
    else if (change->kind == CODE_UNKNOWN)
        process_set_read_maps(set, process_set_find_or_add(set, change->pid));
    else if (change->kind == CODE_FORKED)
        process_set_note_fork(set, change->pid, change->parent);
}

static const struct captured_stack *capture(struct unwinder *unwinder, const struct raw_call *raw)
{
    struct memory_copy copy = raw->stack;
    return unwinder_capture(
        unwinder, process_set_find_or_add(&unwinder->processes, raw->pid),
        &(struct thread_snapshot){.tid = raw->tid,
                                  .registers = *raw->registers,
                                  .memory = memory_of_copy(&copy),
                                  .is_before_exec = syscall_find(raw->id)->traits & CALL_EXECUTES});
}

static struct named_frame named_frame_of(struct frame frame, const struct source_location *location)
{
    const struct module *module = location->function->module;
    return (struct named_frame){
        .function = location->function->short_name,
        .module = module ? text_base_name(module->path) : NULL,
        .file = location->file ? text_base_name(location->file) : NULL,
        .offset = module ? (int64_t)frame.offset : -1,
        .line = location->file ? (int64_t)location->line : -1,
        .guessed = frame.guessed,
    };
}

void call_stacks_name(struct call_stacks *stacks, const struct raw_call *raw,
                      struct file_call *call)
{
    const struct namer namer = symbolizer_namer(stacks->symbolizer);
    const struct captured_stack *stack = capture(&stacks->unwinder, raw);
    stacks->named.count = 0;
    for (const struct frame *frame = stack->frames; frame < stack->frames + stack->depth; frame++)
        for (const struct source_location *location = namer.name(namer.context, *frame); location;
             location = location->outer)
            vec_push(&stacks->named, named_frame_of(*frame, location));
    call->frames = stacks->named.items;
    call->depth = stacks->named.count;
}
