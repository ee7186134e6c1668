#include "libcore/instruments/sampler/running_stack.h"

#include <unistd.h>

#include "libcore/linux/perf/perf.h"
#include "libcore/linux/proc/procfs.h"

/* An older sample has waited in a backlog, all of which would get the same frames. */
#define FRESH_NS (20 * MILLISECOND_NS)

static void take_plan(void *context, pid_t pid, const struct copy_plan *plan)
{
    struct sampling *sampling = context;
    if (perf_add_copy_plan(sampling->perf, pid, plan))
        sampling->planned_ns = clock_now_ns();
}

/* Loading the program would take as long as all the rest of one look. */
void running_stack_add_plans(struct sampling *sampling)
{
    if (!sampling->options.once)
        unwinder_offer_plans(&sampling->unwinder,
                             (struct plan_sink){.take = take_plan, .context = sampling});
}

/* Otherwise it was there before us, and its counter has been given the program. */
static bool may_have_inherited_counter(const struct sampler *sampler, pid_t tid)
{
    struct task_stat stat;
    const int64_t attached_ns =
        sampler->sampling->attached_ns + clock_read_ns(CLOCK_BOOTTIME) - clock_now_ns();
    return proc_read_stat(sampler->process.id.pid, tid, &stat) &&
           ((int64_t)stat.id.start_ticks + 1) * (SECOND_NS / sysconf(_SC_CLK_TCK)) > attached_ns;
}

/* For a thread whose sample has come without copies. */
static void prepare_next_samples(struct sampler *sampler, struct sampled_thread *thread,
                                 const struct perf_record *sample)
{
    struct sampling *sampling = sampler->sampling;
    const bool is_planned = sampling->planned_ns && runtime_set_copy_plan(sampler->followed);
    /* It should have had them, so BPF is short of time for them. */
    const bool is_skipped = thread->has_copying_counter;
    if (is_planned && sample->time_ns > sampling->planned_ns && !thread->has_copying_counter) {
        thread->has_copying_counter = true;
        if (may_have_inherited_counter(sampler, thread->tid))
            perf_add_copying_counter(sampling->perf, thread->tid);
    }
    if ((is_planned && !is_skipped) || sampling->options.counter)
        return;
    sampling->reads_frames_late = true;
    if (!thread->switches_since_ns && !perf_has_switches(sampling->perf))
        thread->switches_since_ns =
            perf_add_switches(sampling->perf, thread->tid) ? clock_now_ns() : NEVER_NS;
}

static bool is_still_running(const struct sampling *sampling, const struct sampled_thread *thread,
                             const struct perf_record *sample)
{
    const bool has_switches =
        perf_has_switches(sampling->perf) ||
        (thread->switches_since_ns && thread->switches_since_ns < sample->time_ns);
    return has_switches && !perf_look_ahead(sampling->perf, sample, PERF_BLOCKED);
}

const struct captured_stack *running_stack_capture(struct sampler *sampler,
                                                   struct sampled_thread *thread,
                                                   const struct perf_record *sample)
{
    struct sampling *sampling = sampler->sampling;
    struct unwinder *unwinder = &sampling->unwinder;
    /* A second counter would double what each sample costs the thread. */
    thread->has_copying_counter |= sample->heap_copies.owner != 0;
    if (sample->heap_copies.count || !sample->registers.abi ||
        !runtime_set_has_heap_frames(sampler->followed))
        return unwinder_capture_sample(unwinder, sampler->followed, sample, MOMENT_RECENT);
    if (!sample->heap_copies.owner)
        prepare_next_samples(sampler, thread, sample);
    /* Other events than the clock's belong to the very line at which they happened. */
    if (!sampling->options.counter && clock_now_ns() - sample->time_ns < FRESH_NS) {
        const struct captured_stack *stack =
            unwinder_capture_sample(unwinder, sampler->followed, sample, MOMENT_RECENT);
        if (is_still_running(sampling, thread, sample))
            return stack;
    }
    return unwinder_capture_sample(unwinder, sampler->followed, sample, MOMENT_PAST);
}
