#include "libcore/unwind/unwinder.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"

#define REREAD_PERIOD_NS SECOND_NS

static struct code_range load_code(void *modules, pid_t pid, pid_t tid, const struct region *region)
{
    return module_cache_load(modules, pid, tid, region);
}

void unwinder_init(struct unwinder *unwinder, struct event_sink sink, enum mapping_reports reports,
                   struct time_budget rereading)
{
    unwinder->reports = reports;
    module_cache_init(&unwinder->modules, sink);
    unwinder->processes =
        (struct process_set){.sink = sink,
                             .reader = &unwinder->modules.reader,
                             .loader = {.load = load_code, .context = &unwinder->modules},
                             .rereading = rereading};
}

void unwinder_free(struct unwinder *unwinder)
{
    process_set_clear(&unwinder->processes);
    module_cache_free(&unwinder->modules);
}

static void capture(struct captured_stack *stack, const struct followed_process *process,
                    const struct thread_snapshot *thread)
{
    stack->depth = 0;
    for (size_t i = 0; i < MIN(thread->kernel_depth, (size_t)MAX_KERNEL_FRAMES); i++)
        captured_stack_add(stack, thread->kernel_frames[i], 0);
    if (thread->registers.abi)
        unwind(process ? &process->space.code : &(struct code_map){0}, thread->registers,
               &thread->memory, stack);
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
        if (frame->module >= MODULE_LABEL || map_put(&checked, frame->module)->number++)
            continue;
        vec_each (range, &process->space.code.ranges)
            if (range->module->number == frame->module && *range->module->module.path == '/' &&
                frame->offset + range->load_address - range->start < range->end - range->start &&
                !is_still_mapped(tid, range))
                return i;
    }
    return stack->depth;
}

static bool is_cut(const struct captured_stack *stack)
{
    return stack->depth && stack->frames[stack->depth - 1].module == MODULE_PSEUDO;
}

const struct captured_stack *unwinder_capture(struct unwinder *unwinder,
                                              struct followed_process *process,
                                              const struct thread_snapshot *thread)
{
    struct captured_stack *stack = &unwinder->stack;
    capture(stack, process, thread);
    if (unwinder->reports == REPORTS_ALL || !process || thread->is_before_exec)
        return stack;
    const bool is_polled = unwinder->reports == REPORTS_NONE;
    const size_t sound =
        is_polled ? find_replaced_frame(stack, process, thread->tid) : stack->depth;
    const bool may_lack_code =
        is_cut(stack) && (is_polled || clock_now_ns() >= process->read_ns + REREAD_PERIOD_NS);
    if ((sound < stack->depth || may_lack_code) &&
        process_set_reread_maps(&unwinder->processes, process)) {
        capture(stack, process, thread);
    } else if (sound < stack->depth) {
        stack->depth = sound;
        captured_stack_add(stack, frame_of_pseudo(PSEUDO_CUT), 0);
    }
    return stack;
}

const struct captured_stack *unwinder_capture_sample(struct unwinder *unwinder,
                                                     struct followed_process *process,
                                                     const struct perf_record *sample)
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
                                                      .kernel_frames = kernel,
                                                      .kernel_depth = depth});
}
