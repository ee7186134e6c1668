#include "libcore/instruments/sampler/stack_run.h"

#include <sys/prctl.h>

#include "libcore/instruments/sampler/by_perf.h"
#include "libcore/instruments/sampler/lock_verdict.h"
#include "libcore/instruments/sampler/sampler_set.h"
#include "libcore/process/process_info.h"

#define FLUSH_PERIOD_NS (250 * MILLISECOND_NS)
#define LONGEST_SLEEP_NS (10 * MILLISECOND_NS)
#define READER_TIMEOUT_NS (50 * MILLISECOND_NS)

/* A ring holds 64 samples. */
enum { SAMPLES_BETWEEN_DRAINS = 10 };

struct stack_run {
    struct batch_sender sender;
    struct process_info info;
    uint64_t ticks; /* not sent yet */
    bool is_paused;
    int64_t resumed_ns;
    struct sampling sampling;
};

struct stack_run *stack_run_new(const struct sampler_method *method,
                                const struct source_request *request,
                                const struct target_list *targets, uint32_t first_label)
{
    struct stack_run *run = alloc_zeroed(1, sizeof *run);
    struct sampling *sampling = &run->sampling;
    vec_each (target, &targets->items)
        vec_push(&sampling->targets, *target);
    sampling->first_label = first_label;
    sampling->method = method;
    sampling->is_source_named = request->source_name;
    sampling->is_wide = scope_is_open(&request->scope);
    sampling->cgroup = request->scope.cgroup ? alloc_text(request->scope.cgroup) : NULL;
    sampling->epoch_offset_ns = clock_epoch_offset_ns();
    sampling->sink = (struct event_sink){event_batch_add, &run->sender.batch};
    sampling->interval_ns = request->interval_ns ?: MILLISECOND_NS;
    sampling->options = request->options;
    sampling->lacks_kernel_stacks = request->options.omits_kernel;
    sampling->files.reader.timeout_ns = READER_TIMEOUT_NS;
    unwinder_init(&sampling->unwinder, sampling->sink,
                  method == &by_polling ? REPORTS_NONE : REPORTS_ALL, (struct time_budget){0});
    return run;
}

/* It keeps in step with the samples' times, even if the clock is set. */
static int64_t time_of_day(const struct stack_run *run)
{
    return clock_now_ns() + run->sampling.epoch_offset_ns;
}

static void post(struct stack_run *run, enum event_kind kind, const struct error *error)
{
    batch_sender_send(&run->sender, kind, time_of_day(run), error);
}

static void tick(struct stack_run *run, uint64_t ticks)
{
    run->sampling.ticks_due = ticks;
    run->ticks += sampler_set_tick(&run->sampling) ? ticks : 0;
}

/* NULL if it has gone. */
static const struct sampler *first_target(const struct stack_run *run)
{
    const struct target *first = run->sampling.targets.items;
    return first ? map_get(&run->sampling.sampler_by_pid, (uint64_t)first->process.id.pid) : NULL;
}

static void send_info(struct stack_run *run)
{
    const struct sampler *target = first_target(run);
    if (run->sampling.options.is_timed)
        return;
    if (target && !target->awaits_exec && target->threads.count)
        process_info_read(&run->info, target->threads.items[0]->tid);
    event_batch_add(&run->sender.batch,
                    &(struct event){.kind = EVENT_PROCESS_INFO, .info = &run->info});
}

static void flush(struct stack_run *run, bool final)
{
    const int64_t now_ns = time_of_day(run);
    if (run->is_paused)
        return;
    sampler_set_flush(&run->sampling, final);
    send_info(run);
    event_batch_add(&run->sender.batch,
                    &(struct event){.kind = EVENT_TICKS, .time_ns = now_ns, .count = run->ticks});
    run->ticks = 0;
}

static void set_paused(struct stack_run *run, bool pauses)
{
    struct error error;
    if (pauses && !run->is_paused) {
        flush(run, true);
        sampler_set_pause(&run->sampling);
    } else if (!pauses && run->is_paused) {
        if (!sampler_set_attach(&run->sampling, &error) && error.kind != ERROR_GONE)
            sampling_notify(&run->sampling, error.text);
        run->resumed_ns = clock_now_ns();
        event_batch_add(&run->sender.batch,
                        &(struct event){.kind = EVENT_RESUMED, .time_ns = time_of_day(run)});
    }
    run->is_paused = pauses;
}

/* False when the run is to end. */
static bool sleep_until(struct stack_run *run, int64_t deadline_ns)
{
    AUTO_FREE enum source_order *order = worker_next_request(run->sender.worker, deadline_ns);
    if (order && *order != ORDER_FINISH)
        set_paused(run, *order == ORDER_PAUSE);
    return !(order && *order == ORDER_FINISH) && !worker_is_stopping(run->sender.worker) &&
           !run->sampling.ptrace.failure.kind;
}

/* A command has to exec before there is anything to see. */
static void finish_one_tick(struct stack_run *run)
{
    while (!run->ticks && sleep_until(run, clock_now_ns() + MILLISECOND_NS))
        tick(run, 1);
    by_perf_await_last_stacks(&run->sampling);
}

/*
 * A tick that comes too late is left out, and so lowers the rate. Where the samples are to add up
 * to times it is made up for, since the context switches say what each thread did meanwhile.
 */
static uint64_t ticks_due(const struct stack_run *run, int64_t late_ns)
{
    const struct sampling *sampling = &run->sampling;
    const bool makes_up =
        sampling->options.is_timed && !sampling->options.on_cpu && sampling->method == &by_perf;
    return 1 + (makes_up ? (uint64_t)(MIN(late_ns, SECOND_NS) / sampling->interval_ns) : 0);
}

static int64_t drain_period(const struct sampling *sampling)
{
    return sampling->reads_frames_late
               ? MIN(sampling->interval_ns, MILLISECOND_NS)
               : MIN(sampling->interval_ns * SAMPLES_BETWEEN_DRAINS, LONGEST_SLEEP_NS);
}

static void run_clock(struct stack_run *run)
{
    const int64_t interval_ns = sampling_is_by_events(&run->sampling) ? drain_period(&run->sampling)
                                                                      : run->sampling.interval_ns;
    int64_t now_ns = clock_now_ns();
    int64_t tick_ns = now_ns + interval_ns, wake_ns = tick_ns, flush_ns = now_ns + LONGEST_SLEEP_NS;
    while (sleep_until(run, run->is_paused ? flush_ns
                                           : MIN(wake_ns, now_ns + drain_period(&run->sampling)))) {
        now_ns = clock_now_ns();
        tick_ns = MAX(tick_ns, run->resumed_ns);
        if (now_ns < MAX(tick_ns, wake_ns)) {
            by_perf_drain(&run->sampling);
        } else {
            tick(run, ticks_due(run, now_ns - tick_ns));
            tick_ns = now_ns + interval_ns - (now_ns - tick_ns) % interval_ns;
        }
        now_ns = clock_now_ns();
        /* However long a tick takes, there is a rest before the next. */
        wake_ns =
            now_ns < tick_ns ? tick_ns : now_ns + interval_ns - (now_ns - tick_ns) % interval_ns;
        if (now_ns >= flush_ns) {
            flush_ns = now_ns + FLUSH_PERIOD_NS;
            flush(run, false);
            post(run, EVENT_CAUGHT_UP, NULL);
        }
    }
}

void stack_run_free(struct stack_run *run)
{
    vec_free(&run->sampling.targets);
    vec_free(&run->sampling.previous);
    free(run->sampling.cgroup);
    free(run);
}

static void clean_up(struct stack_run *run)
{
    struct sampling *sampling = &run->sampling;
    ptrace_sampler_close(&sampling->ptrace);
    sampler_set_detach(sampling);
    unwinder_free(&sampling->unwinder);
    reader_close(&sampling->files.reader);
    intern_free(&sampling->labels);
    intern_free(&sampling->notices);
    event_batch_free(&run->sender.batch);
    stack_run_free(run);
}

void stack_run_main(struct worker *worker, void *state)
{
    struct stack_run *run = state;
    struct error error = {0};
    run->sender.worker = worker;
    /* With slack, the kernel would bundle our wake-ups with the target's timers, and bias them. */
    prctl(PR_SET_TIMERSLACK, 1UL);

    const bool is_attached = sampler_set_attach(&run->sampling, &error);
    if (is_attached) {
        /* One that starts paused has attached only to find out that it can. */
        run->is_paused = run->sampling.options.starts_paused;
        if (run->is_paused)
            sampler_set_pause(&run->sampling);
        /* The first tick reads every stack and its tables, and is not part of the duration. */
        tick(run, 1);
        send_info(run);
        post(run, EVENT_READY, NULL);
        (run->sampling.options.once ? finish_one_tick : run_clock)(run);
        flush(run, true);
        if (run->sampling.options.verdict && first_target(run))
            lock_verdict_reach(run->sampling.options.verdict, first_target(run));
        error = run->sampling.ptrace.failure;
    } else {
        /* No other source has these. */
        if (run->sampling.is_wide || run->sampling.options.counter)
            error.kind = error.kind == ERROR_GONE ? ERROR_GONE : ERROR_UNFIT;
        /* The next source numbers its modules and labels afresh. */
        event_batch_free(&run->sender.batch);
    }
    post(run, EVENT_END, error.kind ? &error : NULL);
    clean_up(run);
}
