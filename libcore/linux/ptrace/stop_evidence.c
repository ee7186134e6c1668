#include "libcore/linux/ptrace/stop_evidence.h"

#include "libcore/linux/ptrace/arch.h"

/* More than a thread takes to wake inside a call, find nothing to do, and sleep again. */
#define REAL_WORK_NS (50 * MICROSECOND_NS)
/* By so much a timeout may be put off, once, beyond the time for which the thread is stopped. */
#define NEW_WAIT_NS (3 * MILLISECOND_NS)
#define LONG_COMPUTING_NS (30 * MILLISECOND_NS)
#define CLOCK_TICK_NS (10 * MILLISECOND_NS)

enum { MAX_KERNEL_RUN_TICKS = 4 };

static void add_ticks(struct stop_evidence *evidence, const struct thread_counters *now)
{
    const uint64_t user = now->user_ticks - MIN(evidence->user_ticks, now->user_ticks);
    const uint64_t system = now->system_ticks - MIN(evidence->system_ticks, now->system_ticks);
    evidence->kernel_run_ticks = user ? system / user : evidence->kernel_run_ticks + system;
    evidence->user_ticks = now->user_ticks;
    evidence->system_ticks = now->system_ticks;
    evidence->ticks_read_ns = now->time_ns;
    if (now->user_ticks && evidence->kernel_run_ticks <= MAX_KERNEL_RUN_TICKS)
        evidence->cpu_use = CPU_USE_USER;
    else if (now->system_ticks)
        evidence->cpu_use = CPU_USE_KERNEL;
}

/* A turn is counted as it begins, and a switch as it ends. */
static bool is_on_cpu(const struct thread_counters *counters)
{
    return counters->schedule.turns == counters->sleeps + counters->preemptions + 1;
}

/* The CPU time of a thread that is on a CPU lags by up to a tick of the scheduler. */
static bool has_done_work(const struct thread_counters *then, const struct thread_counters *now)
{
    const uint64_t runs = MAX(now->sleeps - then->sleeps + now->is_runnable, 1U);
    const bool has_kept_cpu =
        is_on_cpu(then) && is_on_cpu(now) && then->schedule.turns == now->schedule.turns;
    return now->io_calls != then->io_calls || now->user_ticks != then->user_ticks ||
           now->schedule.cpu_ns - then->schedule.cpu_ns >= runs * REAL_WORK_NS ||
           (has_kept_cpu && now->time_ns - then->time_ns >= REAL_WORK_NS);
}

void stop_evidence_add(struct stop_evidence *evidence, const struct thread_counters *now)
{
    struct thread_counters *then = &evidence->baseline;
    const bool is_comparable = then->time_ns && now->sleeps >= then->sleeps;
    const bool has_not_slept = is_comparable && now->is_runnable && now->sleeps == then->sleeps;
    const bool has_worked = is_comparable && has_done_work(then, now);
    if (!has_not_slept || now->io_calls != then->io_calls ||
        now->system_ticks != then->system_ticks)
        evidence->without_calls_ns = now->time_ns;
    add_ticks(evidence, now);
    evidence->has_stayed_awake = has_not_slept && (has_worked || evidence->has_stayed_awake);
    if (evidence->has_stayed_awake)
        evidence->outside_wait_ns = now->time_ns;
    else if (has_worked)
        evidence->outside_wait_ns = MAX(evidence->outside_wait_ns, then->time_ns);
    /* While it stays on its CPU the evidence grows with the time since the baseline. */
    if (has_worked || !has_not_slept || !is_on_cpu(then) ||
        then->schedule.turns != now->schedule.turns)
        *then = *now;
}

static bool read_ticks(struct stop_evidence *evidence, pid_t pid, pid_t tid,
                       struct thread_counters *counters)
{
    struct task_stat stat;
    counters->time_ns = clock_now_ns();
    if (!proc_read_stat(pid, tid, &stat) || task_is_dead(&stat))
        return false;
    counters->user_ticks = stat.cpu_ticks - stat.system_ticks;
    counters->system_ticks = stat.system_ticks;
    evidence->is_compat = stat.stack_start <= UINT32_MAX;
    return true;
}

bool stop_evidence_update(struct stop_evidence *evidence, pid_t pid, pid_t tid)
{
    AUTO_BUFFER struct buffer text = {0};
    struct thread_counters now = {0};
    uint64_t writes = 0;
    if (!read_ticks(evidence, pid, tid, &now) ||
        !proc_read_all(proc_path(pid, tid, "status").text, &text))
        return false;
    now.is_runnable = strstr(buffer_text(&text), "\nState:\tR");
    proc_field(text.data, "voluntary_ctxt_switches:", &now.sleeps);
    proc_field(text.data, "nonvoluntary_ctxt_switches:", &now.preemptions);
    if (proc_read_all(proc_path(pid, tid, "schedstat").text, &text))
        proc_parse_schedule(buffer_text(&text), &now.schedule);
    if (proc_read_all(proc_path(pid, tid, "io").text, &text) &&
        proc_field(buffer_text(&text), "syscr:", &now.io_calls) &&
        proc_field(text.data, "syscw:", &writes))
        now.io_calls += writes;
    stop_evidence_add(evidence, &now);
    return true;
}

void stop_evidence_update_cpu_use(struct stop_evidence *evidence, pid_t pid, pid_t tid)
{
    struct thread_counters now;
    const bool is_due = evidence->cpu_use == CPU_USE_UNKNOWN ||
                        clock_now_ns() - evidence->ticks_read_ns >= CLOCK_TICK_NS;
    if (is_due && read_ticks(evidence, pid, tid, &now))
        add_ticks(evidence, &now);
}

/* The kernel counts the stop as a sleep. */
void stop_evidence_note_stop(struct stop_evidence *evidence, int64_t time_ns)
{
    evidence->outside_wait_ns = time_ns;
    evidence->has_stayed_awake = true;
    evidence->baseline.sleeps++;
}

bool stop_evidence_is_outside_old_wait(const struct stop_evidence *evidence, int64_t now_ns)
{
    return evidence->outside_wait_ns && now_ns - evidence->outside_wait_ns <= NEW_WAIT_NS;
}

bool stop_evidence_is_repairable(const struct stop_evidence *evidence, bool is_running)
{
    return (arch_handles_compat || !evidence->is_compat) && (arch_keeps_arguments || !is_running);
}

bool stop_evidence_is_only_computing(const struct stop_evidence *evidence)
{
    return evidence->has_stayed_awake &&
           evidence->outside_wait_ns - evidence->without_calls_ns >= LONG_COMPUTING_NS;
}
