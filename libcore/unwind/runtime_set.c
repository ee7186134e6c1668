#include "libcore/unwind/runtime_set.h"

#include <fnmatch.h>

#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/unwind/runtimes/kinds.h"

#define RETRY_PERIOD_NS MILLISECOND_NS
#define INNER_TID_LIFE_NS SECOND_NS

struct runtime_set {
    pid_t pid;
    runtime_list open, starting, unfit;
    struct time_budget opening;
    int64_t tried_ns;
    bool has_inner_ids;
    struct map inner_tids; /* emptied now and then, since tids are reused */
    int64_t inner_tids_ns;
    struct runtime *planner;     /* the open one whose plan is used, or NULL */
    struct copy_plan *copy_plan; /* NULL until that has made it */
};

static const struct runtime_kind *const kinds[] = {RUNTIME_KINDS NULL};

static bool is_library(const char *path)
{
    return *path != '/' || strstr(text_base_name(path), ".so");
}

static bool is_library_of(const struct runtime_kind *kind, const char *path)
{
    return kind->library && fnmatch(kind->library, text_base_name(path), 0) == 0;
}

const struct runtime_kind *runtime_kind_of_library(const char *path)
{
    const struct runtime_kind *const *kind = kinds;
    while (*kind && !is_library_of(*kind, path))
        kind++;
    return *kind;
}

bool runtime_may_be_in(const char *path)
{
    return !is_library(path) || runtime_kind_of_library(path);
}

const struct runtime_kind *runtime_kind_of(struct image *image, const char *path)
{
    if (image_layout(image)->word_size != sizeof(uint64_t))
        return NULL;
    for (const struct runtime_kind *const *kind = kinds; *kind; kind++)
        if ((!is_library(path) || (*kind)->shows_own_frames || is_library_of(*kind, path)) &&
            (*kind)->recognize(image))
            return *kind;
    return NULL;
}

void runtime_set_free(struct runtime_set *set)
{
    vec_each (runtime, &set->open)
        (*runtime)->kind->close(*runtime);
    vec_free_all(&set->open);
    vec_free_all(&set->starting);
    vec_free_all(&set->unfit);
    map_free(&set->inner_tids);
    free(set->copy_plan);
    free(set);
}

static bool has_module(const runtime_list *list, const struct code_module *module)
{
    return vec_any(runtime, list, (*runtime)->module == module);
}

/* Of several mappings of one file the first counts, unless the runtime's `open` knows better. */
static void add_runtime(struct runtime_host *host, struct followed_process *process,
                        const struct code_range *range)
{
    const pid_t pid = process->id.pid;
    if (!process->runtimes)
        process->runtimes =
            NEW(struct runtime_set, .pid = pid, .has_inner_ids = proc_innermost_id(pid, pid) != pid,
                .opening = {.percent = 5, .burst_ns = 100 * MILLISECOND_NS});
    struct runtime_set *set = process->runtimes;
    if (has_module(&set->open, range->module) || has_module(&set->starting, range->module) ||
        has_module(&set->unfit, range->module))
        return;
    vec_push(&set->starting, NEW(struct runtime, .kind = range->module->runtime_kind, .host = host,
                                 .memory = &host->memory, .pid = pid, .code = &process->space.code,
                                 .module = range->module, .load_address = range->load_address));
}

/* Returns whether it is to be tried again. */
static bool try_to_open(struct runtime_set *set, struct runtime *runtime)
{
    struct error error = {0};
    if (runtime->kind->open(runtime, &error)) {
        vec_push(&set->open, runtime);
        /* There is one plan for a process, and heap frames need it the most. */
        if (runtime->kind->plan_copy &&
            (!set->planner || (runtime->kind->read_frames && !set->planner->kind->read_frames))) {
            set->planner = runtime;
            free(set->copy_plan);
            set->copy_plan = NULL;
        }
        return false;
    }
    if (error.kind != ERROR_UNFIT)
        return true;
    runtime_notify(runtime, error.text);
    vec_push(&set->unfit, runtime);
    return false;
}

static void make_plan(struct runtime_set *set)
{
    struct copy_plan plan = {.owner = runtime_copy_owner(set->planner)};
    set->planner->kind->plan_copy(set->planner, &plan);
    set->copy_plan = plan.count ? alloc_copy(&plan, sizeof plan) : NULL;
}

const runtime_list *runtime_set_find(struct runtime_host *host, struct followed_process *process)
{
    if (process->has_new_code) {
        process->has_new_code = false;
        vec_each (range, &process->space.code.ranges)
            if (range->module->runtime_kind)
                add_runtime(host, process, range);
    }
    return process->runtimes && process->runtimes->open.count ? &process->runtimes->open : NULL;
}

const runtime_list *runtime_set_begin(struct runtime_host *host, struct followed_process *process,
                                      pid_t tid, struct memory_copies event_copies)
{
    runtime_set_find(host, process);
    struct runtime_set *set = process->runtimes;
    if (!set || process->is_unreadable)
        return NULL;
    runtime_memory_begin(&host->memory, tid, event_copies);
    host->frame_registers.count = 0;
    if (set->starting.count && clock_now_ns() >= set->tried_ns + RETRY_PERIOD_NS &&
        time_budget_begin(&set->opening)) {
        vec_filter(runtime, &set->starting, try_to_open(set, *runtime));
        time_budget_end(&set->opening);
        set->tried_ns = clock_now_ns();
    }
    if (set->planner && !set->copy_plan)
        make_plan(set);
    return set->open.count ? &set->open : NULL;
}

static bool has_heap_frames(const runtime_list *list)
{
    return vec_any(runtime, list, (*runtime)->kind->read_frames != NULL);
}

bool runtime_set_has_heap_frames(const struct followed_process *process)
{
    if (process->has_new_code)
        return vec_any(range, &process->space.code.ranges,
                       range->module->runtime_kind && range->module->runtime_kind->read_frames);
    return runtime_set_is_starting(process) ||
           (process->runtimes && has_heap_frames(&process->runtimes->open));
}

bool runtime_set_is_starting(const struct followed_process *process)
{
    return process->runtimes && has_heap_frames(&process->runtimes->starting);
}

bool runtime_set_awaits_plan(const struct followed_process *process)
{
    const struct runtime_set *set = process->runtimes;
    return set && !set->copy_plan && (set->planner || runtime_set_is_starting(process));
}

const struct copy_plan *runtime_set_copy_plan(const struct followed_process *process)
{
    return process->runtimes ? process->runtimes->copy_plan : NULL;
}

static void mark_unread(const runtime_list *list, struct captured_stack *stack)
{
    vec_each (runtime, list) {
        size_t index = 0;
        while (index < stack->depth && stack->frames[index].module != (*runtime)->module->number)
            index++;
        if (index < stack->depth && (*runtime)->kind->read_frames)
            captured_stack_insert(stack, index, frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN));
    }
}

void runtime_set_mark_unread(const struct followed_process *process, bool is_all,
                             struct captured_stack *stack)
{
    if (process->runtimes)
        mark_unread(&process->runtimes->starting, stack);
    if (process->runtimes && is_all)
        mark_unread(&process->runtimes->open, stack);
}

static bool is_innermost_caller(const struct runtime *runtime, const struct frame *frames,
                                size_t depth)
{
    for (const struct frame *frame = frames; frame < frames + depth; frame++) {
        const struct code_module *module = runtime_module_of(runtime, *frame);
        if (module && !module_is_libc(&module->module))
            return runtime_owns_frame(runtime, *frame);
    }
    return false;
}

bool runtime_set_retries_wait(const struct followed_process *process, const struct frame *frames,
                              size_t depth)
{
    return process->runtimes &&
           vec_any(runtime, &process->runtimes->open,
                   (*runtime)->kind->retries_waits && is_innermost_caller(*runtime, frames, depth));
}

bool runtime_set_preempts_by_signal(const struct followed_process *process)
{
    return process->runtimes &&
           vec_any(runtime, &process->runtimes->open, (*runtime)->kind->preempts_by_signal);
}

pid_t runtime_set_inner_tid(struct runtime_set *set, pid_t tid)
{
    if (!set->has_inner_ids)
        return tid;
    if (clock_now_ns() > set->inner_tids_ns + INNER_TID_LIFE_NS) {
        map_free(&set->inner_tids);
        set->inner_tids_ns = clock_now_ns();
    }
    uint64_t *known = &map_put(&set->inner_tids, (uint64_t)tid)->number;
    return (pid_t)(*known ?: (*known = (uint64_t)proc_innermost_id(set->pid, tid)));
}
