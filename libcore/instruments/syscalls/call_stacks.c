#include "libcore/instruments/syscalls/call_stacks.h"

#include "libcore/base/text.h"
#include "libcore/instruments/waits/public.h"
#include "libcore/linux/proc/remote_memory.h"
#include "libcore/symbol/symbolizer.h"
#include "libcore/unwind/unwinder.h"

/* The report of an exit can be lost. Those that live on are read again when they are needed. */
enum { MAX_PROCESSES = 16384 };

/* While a process's memory blocks, the calls of all the others wait. */
#define READER_TIMEOUT_NS (50 * MILLISECOND_NS)
#define BLOCKED_NS_A_SECOND (2 * READER_TIMEOUT_NS)

struct call_stacks {
    struct event_sink sink;
    struct unwinder unwinder;
    struct symbolizer *symbolizer;
    VEC(struct named_frame) named;
    struct tracer *tracer;     /* if it takes copy plans */
    struct task_reader reader; /* for the runtimes */
    int64_t budget_renewed_ns;
};

static void take_module(void *context, const struct event *event)
{
    const struct call_stacks *stacks = context;
    symbolizer_take(stacks->symbolizer, event);
    stacks->sink.take(stacks->sink.context, event);
}

static size_t read_memory(void *context, pid_t tid, uint64_t address, void *out, size_t size)
{
    struct call_stacks *stacks = context;
    if (clock_now_ns() > stacks->budget_renewed_ns + SECOND_NS) {
        stacks->budget_renewed_ns = clock_now_ns();
        stacks->reader.budget_ns = BLOCKED_NS_A_SECOND;
    }
    return thread_read_memory(&stacks->reader, tid, address, out, size);
}

struct call_stacks *call_stacks_new(struct event_sink sink)
{
    struct call_stacks *stacks = alloc_zeroed(1, sizeof *stacks);
    stacks->sink = sink;
    stacks->symbolizer = symbolizer_new(NULL);
    unwinder_init(&stacks->unwinder, (struct event_sink){take_module, stacks}, REPORTS_MOST,
                  (struct time_budget){.percent = 20, .burst_ns = SECOND_NS});
    stacks->reader.reader.timeout_ns = READER_TIMEOUT_NS;
    stacks->unwinder.runtimes.memory.source =
        (struct memory_source){.read = read_memory, .context = stacks};
    return stacks;
}

void call_stacks_free(struct call_stacks *stacks)
{
    if (!stacks)
        return;
    unwinder_free(&stacks->unwinder);
    symbolizer_free(stacks->symbolizer);
    vec_free(&stacks->named);
    reader_close(&stacks->reader.reader);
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
    call_stacks_await_runtimes(stacks);
}

void call_stacks_set_tracer(struct call_stacks *stacks, struct tracer *tracer)
{
    stacks->tracer = tracer;
}

static void take_plan(void *context, pid_t pid, const struct copy_plan *plan)
{
    struct tracer *tracer = context;
    tracer->kind->add_copy_plan(tracer, pid, plan);
}

bool call_stacks_await_runtimes(struct call_stacks *stacks)
{
    return stacks->tracer &&
           unwinder_offer_plans(&stacks->unwinder,
                                (struct plan_sink){.take = take_plan, .context = stacks->tracer});
}

bool call_stacks_has_runtime(const struct call_stacks *stacks, pid_t pid)
{
    const struct followed_process *process = process_set_find(&stacks->unwinder.processes, pid);
    return process && vec_any(range, &process->space.code.ranges, range->module->runtime_kind);
}

static bool is_still_blocked(struct call_stacks *stacks, const struct raw_call *raw)
{
    struct task_position position;
    return thread_read_position(&stacks->reader, raw->pid, raw->tid, &position) &&
           position.in_call && position.sp == raw->registers->values[raw->registers->abi->sp] &&
           (uint32_t)position.arguments[0] == (uint32_t)raw->arguments[0];
}

static const struct captured_stack *capture(struct call_stacks *stacks, const struct raw_call *raw)
{
    struct unwinder *unwinder = &stacks->unwinder;
    struct followed_process *process = process_set_find_or_add(&unwinder->processes, raw->pid);
    struct memory_copy copy = raw->stack;
    const bool is_there = raw->is_thread_there && call_stacks_has_runtime(stacks, raw->pid);
    struct thread_snapshot thread = {.tid = raw->tid,
                                     .registers = *raw->registers,
                                     .memory = memory_of_copy(&copy),
                                     .moment = is_there ? MOMENT_NOW : MOMENT_PAST,
                                     .time_ns = raw->elapsed_ns < 0 ? 0 : raw->time_ns,
                                     .heap_copies = raw->heap_copies,
                                     .is_before_exec =
                                         syscall_find(raw->id)->traits & CALL_EXECUTES &&
                                         !(is_there && raw->result < 0)};
    const struct captured_stack *stack = unwinder_capture(unwinder, process, &thread);
    if (!is_there || !raw->blocked || is_still_blocked(stacks, raw))
        return stack;
    thread.moment = MOMENT_PAST;
    return unwinder_capture(unwinder, process, &thread);
}

static struct named_frame named_frame_of(struct frame frame, const struct source_location *location)
{
    const struct module *module = location->function->module;
    return (struct named_frame){
        .function = location->function->short_name,
        .module = module ? text_base_name(module->path) : NULL,
        .file = location->file ? source_short_name(location->file) : NULL,
        .offset = function_has_offsets(location->function) ? (int64_t)frame.offset : -1,
        .line = location_has_line(location) ? (int64_t)location->line : -1,
        .guessed = frame.guessed,
        .is_runtime = location->function->runtime_file,
        .is_interpreter = frame.is_interpreter,
    };
}

void call_stacks_name(struct call_stacks *stacks, const struct raw_call *raw,
                      struct file_call *call)
{
    const struct namer namer = symbolizer_namer(stacks->symbolizer);
    const struct captured_stack *stack = capture(stacks, raw);
    call_stacks_await_runtimes(stacks);
    stacks->named.count = 0;
    for (const struct frame *frame = stack->frames; frame < stack->frames + stack->depth; frame++)
        for (const struct source_location *location = namer.name(namer.context, *frame); location;
             location = location->outer)
            vec_push(&stacks->named, named_frame_of(*frame, location));
    call->frames = stacks->named.items;
    call->depth = stacks->named.count;
}
