#include "libcore/linux/bpf/copy_plans.h"

#include <bpf/bpf.h>
#include <pthread.h>

#include "libcore/linux/bpf/btf.h"
#include "libcore/linux/proc/procfs.h"

enum { MAX_PLANS = 1024 };

static struct copy_settings kernel_layout;

struct map_setup copy_plans_setup(bool are_wanted)
{
    return (struct map_setup){.name = "copy_plans", .max_entries = are_wanted ? MAX_PLANS : 1};
}

static void find_layout(void)
{
    struct copy_settings *layout = &kernel_layout;
    const struct btf_lookup questions[] = {
        {"task_struct", "mm", &layout->mm},
        {"task_struct", "group_leader", &layout->group_leader},
        {"task_struct", "thread_pid", &layout->thread_pid},
        {"task_struct", "vfork_done", &layout->vfork_done},
        {"task_struct", "real_parent", &layout->real_parent},
        {"task_struct", "perf_event_ctxp", &layout->perf_event_ctxp},
        {"mm_struct", "end_code", &layout->end_code},
        {"mm_struct", "start_stack", &layout->start_stack},
        {"pid", "level", &layout->level},
        {"pid", "numbers", &layout->numbers},
    };
    layout->is_on = btf_find_offsets(questions, COUNT_OF(questions));
}

void copy_plans_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_layout);
}

bool copy_plans_add(const struct skeleton *programs, pid_t pid, const struct copy_plan *plan,
                    bool needs_perf_events)
{
    struct task_stat stat;
    if (!proc_read_stat(pid, proc_live_thread(pid), &stat) || !stat.stack_start)
        return false;
    copy_plans_prepare();
    const struct copy_plan_key key = {.code_end = stat.code_end, .stack_start = stat.stack_start};
    struct copy_settings settings = kernel_layout;
    settings.needs_perf_events = needs_perf_events;
    /* The programs may read the settings while those are written, but have no plan until after. */
    return settings.is_on &&
           !bpf_map_update_elem(skeleton_map(programs, "copy_setup"), &(__u32){0}, &settings, 0) &&
           !bpf_map_update_elem(skeleton_map(programs, "copy_plans"), &key, plan, BPF_ANY);
}
