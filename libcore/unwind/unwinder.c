#include "libcore/unwind/unwinder.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/unwind/interleave.h"

#define REREAD_PERIOD_NS SECOND_NS
#define START_UP_NS (100 * MILLISECOND_NS)

/* An owner that takes no plans never shortens the list. */
enum { MAX_UNPLANNED = 4096 };

static struct code_range load_code(void *context, pid_t pid, pid_t tid, const struct region *region)
{
    struct unwinder *unwinder = context;
    struct module_cache *cache = &unwinder->modules;
    const size_t count = cache->items.count;
    const struct code_range range = module_cache_load(cache, pid, tid, region);
    if (cache->items.count > count && range.module->image)
        range.module->runtime_kind =
            runtime_kind_of(range.module->image, range.module->module.path);
    const struct runtime_kind *kind = range.module->runtime_kind;
    if (kind && kind->plan_copy && unwinder->unplanned.count < MAX_UNPLANNED &&
        !vec_any(known, &unwinder->unplanned, known->pid == pid))
        vec_push(&unwinder->unplanned,
                 (struct unplanned_process){.pid = pid, .tid = tid, .mapped_ns = clock_now_ns()});
    return range;
}

void unwinder_init(struct unwinder *unwinder, struct event_sink sink, enum mapping_reports reports,
                   struct time_budget rereading)
{
    unwinder->reports = reports;
    unwinder->runtimes.sink = sink;
    module_cache_init(&unwinder->modules, sink);
    unwinder->processes = (struct process_set){
        .sink = sink,
        .reader = &unwinder->modules.reader,
        .loader = {.load = load_code, .free_runtimes = runtime_set_free, .context = unwinder},
        .rereading = rereading};
}

void unwinder_free(struct unwinder *unwinder)
{
    process_set_clear(&unwinder->processes);
    runtime_host_free(&unwinder->runtimes);
    module_cache_free(&unwinder->modules);
    vec_free(&unwinder->unplanned);
}

/* Returns whether to try again. */
static bool offer_plan(struct unwinder *unwinder, const struct unplanned_process *unplanned,
                       struct plan_sink sink)
{
    struct followed_process *process = process_set_find(&unwinder->processes, unplanned->pid);
    if (!process)
        return false;
    runtime_set_begin(&unwinder->runtimes, process, unplanned->tid, (struct memory_copies){0});
    const struct copy_plan *plan = runtime_set_copy_plan(process);
    if (plan)
        sink.take(sink.context, unplanned->pid, plan);
    return runtime_set_awaits_plan(process);
}

bool unwinder_offer_plans(struct unwinder *unwinder, struct plan_sink sink)
{
    vec_filter(item, &unwinder->unplanned, offer_plan(unwinder, item, sink));
    return vec_any(item, &unwinder->unplanned, clock_now_ns() < item->mapped_ns + START_UP_NS);
}

/*
 * A fork may have ended or exec'd by the time of its events, so that its runtime cannot be opened.
 * Its copies can be read just as well by that of the process that it was forked from. NULL if there
 * is none that is open.
 */
static struct followed_process *find_reader_of_copies(struct unwinder *unwinder,
                                                      struct followed_process *process)
{
    while (process && !runtime_set_find(&unwinder->runtimes, process))
        process = process_set_find_origin(&unwinder->processes, process);
    return process;
}

/* After an exec, the memory is another program's. */
static const runtime_list *begin_reading(struct unwinder *unwinder,
                                         struct followed_process *process,
                                         struct thread_snapshot *thread)
{
    struct followed_process *reader = thread->heap_copies.count && thread->moment == MOMENT_PAST
                                          ? find_reader_of_copies(unwinder, process)
                                          : NULL;
    const pid_t tid = reader && reader != process ? reader->id.pid : thread->tid;
    if (!reader && process && thread->is_before_exec)
        runtime_set_find(&unwinder->runtimes, process);
    else if (!reader)
        reader = process;
    const runtime_list *runtimes =
        reader ? runtime_set_begin(&unwinder->runtimes, reader, tid, thread->heap_copies) : NULL;
    if (runtimes)
        thread->inner_tid = runtime_set_inner_tid(reader->runtimes, tid);
    return runtimes;
}

static void capture(struct unwind_cursor cursor)
{
    const struct thread_snapshot *thread = cursor.thread;
    struct captured_stack *stack = cursor.stack;
    stack->depth = 0;
    stack->thread_name = NULL;
    stack->gil = GIL_UNUSED;
    stack->gil_switches = 0;
    for (size_t i = 0; i < MIN(thread->kernel_depth, (size_t)MAX_KERNEL_FRAMES); i++)
        captured_stack_add(stack, thread->kernel_frames[i], 0);
    if (thread->registers.abi)
        unwind(&cursor);
}

static bool is_still_mapped(pid_t tid, const struct code_range *range)
{
    char link[64], target[PATH_MAX];
    snprintf(link, sizeof link, "map_files/%" PRIx64 "-%" PRIx64, range->start, range->end);
    if (!proc_read_link(proc_path(tid, 0, link).text, target, sizeof target))
        return errno != ENOENT;
    return strstr(target, text_base_name(range->module->module.path));
}

/* The first frame in a library that another has taken the place of, or else the depth. */
static size_t find_replaced_frame(const struct captured_stack *stack,
                                  const struct followed_process *process, pid_t tid)
{
    AUTO_MAP struct map checked = {0};
    for (size_t i = 0; i < stack->depth; i++) {
        const struct frame *frame = &stack->frames[i];
        if (!frame_is_in_module(*frame) || map_put(&checked, frame->module)->number++)
            continue;
        vec_each (range, &process->space.code.ranges)
            if (range->module->number == frame->module && *range->module->module.path == '/' &&
                frame->offset + range->load_address - range->start < range->end - range->start &&
                !is_still_mapped(tid, range))
                return i;
    }
    return stack->depth;
}

static void check_mappings(struct unwinder *unwinder, struct followed_process *process,
                           const struct unwind_cursor *start)
{
    struct captured_stack *stack = &unwinder->stack;
    const bool is_polled = unwinder->reports == REPORTS_NONE;
    const size_t sound =
        is_polled ? find_replaced_frame(stack, process, start->thread->tid) : stack->depth;
    const bool may_lack_code = captured_stack_is_cut(stack) &&
                               (is_polled || clock_now_ns() >= process->read_ns + REREAD_PERIOD_NS);
    if ((sound < stack->depth || may_lack_code) &&
        process_set_reread_maps(&unwinder->processes, process)) {
        capture(*start);
    } else if (sound < stack->depth) {
        stack->depth = sound;
        captured_stack_add(stack, frame_of_pseudo(PSEUDO_CUT), 0);
    }
}

static void complete(struct runtime *runtime, struct thread_snapshot thread,
                     struct captured_stack *stack)
{
    /* One of a process's runtimes has the copy plan. */
    if (thread.heap_copies.owner != runtime_copy_owner(runtime))
        thread.heap_copies = (struct memory_copies){0};
    runtime->memory->event_copies = thread.heap_copies;
    runtime->memory->image = runtime->module->image;
    runtime->memory->load_address = runtime->load_address;
    if (runtime->kind->read_frames)
        interleave_heap_frames(runtime, &thread, stack);
    if (runtime->kind->finish)
        runtime->kind->finish(runtime, &thread, stack);
    interleave_mark_interpreter(runtime, stack);
}

const struct captured_stack *unwinder_capture(struct unwinder *unwinder,
                                              struct followed_process *process,
                                              const struct thread_snapshot *snapshot)
{
    static const struct code_map no_code;
    struct thread_snapshot thread = *snapshot;
    const struct unwind_cursor start = {.map = process ? &process->space.code : &no_code,
                                        .runtimes = begin_reading(unwinder, process, &thread),
                                        .thread = &thread,
                                        .stack = &unwinder->stack,
                                        .memory = &thread.memory,
                                        .registers = thread.registers};
    capture(start);
    if (unwinder->reports != REPORTS_ALL && process && !thread.is_before_exec)
        check_mappings(unwinder, process, &start);
    for (size_t i = 0; start.runtimes && thread.registers.abi && i < start.runtimes->count; i++)
        complete(start.runtimes->items[i], thread, &unwinder->stack);
    if (process && !(start.runtimes && thread.heap_copies.count))
        runtime_set_mark_unread(process, thread.is_before_exec, &unwinder->stack);
    return &unwinder->stack;
}

const struct captured_stack *unwinder_capture_sample(struct unwinder *unwinder,
                                                     struct followed_process *process,
                                                     const struct perf_record *sample,
                                                     enum moment moment)
{
    struct frame kernel[MAX_KERNEL_FRAMES];
    struct memory_copy copy = sample->stack;
    const size_t depth = MIN(sample->kernel_depth, COUNT_OF(kernel));
    /* All but the first are return addresses, and a frame has the last byte of its call. */
    for (size_t i = 0; i < depth; i++)
        kernel[i] =
            (struct frame){.offset = sample->kernel_stack[i] - (i > 0), .module = MODULE_KERNEL};
    return unwinder_capture(unwinder, process,
                            &(struct thread_snapshot){.tid = sample->tid,
                                                      .registers = sample->registers,
                                                      .memory = memory_of_copy(&copy),
                                                      .moment = moment,
                                                      .time_ns = sample->time_ns,
                                                      .heap_copies = sample->heap_copies,
                                                      .kernel_frames = kernel,
                                                      .kernel_depth = depth});
}

struct runtime_wait unwinder_explain_wait(struct unwinder *unwinder,
                                          struct followed_process *process,
                                          const struct thread_snapshot *snapshot,
                                          const struct task_position *position)
{
    struct thread_snapshot thread = *snapshot;
    struct runtime_wait wait = {0};
    const runtime_list *runtimes = begin_reading(unwinder, process, &thread);
    for (size_t i = 0; runtimes && i < runtimes->count && !wait.kind; i++) {
        struct runtime *runtime = runtimes->items[i];
        if (runtime->kind->explain_wait && (!position->running || runtime->kind->polls_locks))
            runtime->kind->explain_wait(runtime, &thread, position, &wait);
    }
    return wait;
}

bool unwinder_still_awaits_gil(struct unwinder *unwinder, struct followed_process *process,
                               pid_t tid, uint64_t gil_switches)
{
    struct thread_snapshot thread = {.tid = tid};
    const runtime_list *runtimes = begin_reading(unwinder, process, &thread);
    struct runtime *runtime = runtimes && runtimes->count == 1 ? runtimes->items[0] : NULL;
    return runtime && runtime->kind->still_awaits_gil &&
           runtime->kind->still_awaits_gil(runtime, thread.inner_tid, gil_switches);
}

bool unwinder_list_tasks(struct unwinder *unwinder, struct followed_process *process, pid_t tid,
                         struct task_cursor *cursor, struct task_visitor visitor)
{
    const runtime_list *runtimes =
        runtime_set_begin(&unwinder->runtimes, process, tid, (struct memory_copies){0});
    for (; runtimes && cursor->runtime < runtimes->count; cursor->runtime++, cursor->position = 0) {
        struct runtime *runtime = runtimes->items[cursor->runtime];
        if (runtime->kind->list_tasks &&
            !runtime->kind->list_tasks(runtime, &cursor->position, visitor))
            return false;
    }
    return true;
}
