/* systrace's source: when it starts and ends, and how it keeps up or owns up to a gap. */

#include "libcore/instruments/sched/observer.h"
#include "libcore/instruments/sched/public.h"
#include "libcore/session/worker_source.h"

/* A record has its time a little before it can be read. */
#define SLACK_NS (2 * MILLISECOND_NS)
#define NAP_NS (10 * MILLISECOND_NS)
#define POST_PERIOD_NS (100 * MILLISECOND_NS)
#define SLICE_NS (250 * MILLISECOND_NS)

enum { MAX_UNPOSTED_BYTES = 1 << 20 };

struct sched_run {
    struct batch_sender bag;
    pid_list targets;
    VEC(char *) files;
    size_t named_files; /* the rest are only guesses */
    uint32_t round;
    int64_t done_ns; /* all records up to here have been taken */
    int64_t perf_ns; /* of perf's next record */
    int64_t post_ns, slice_ns;
    uint64_t overruns;
    struct observer observer;
};

static void post(struct sched_run *run, enum event_kind kind, const struct error *error)
{
    struct journal *journal = &run->observer.journal;
    journal_flush(journal);
    batch_sender_send(&run->bag, kind, run->done_ns + journal->epoch_offset_ns, error);
    run->post_ns = clock_now_ns() + POST_PERIOD_NS;
}

static void take_record(void *context, const struct trace_data *data)
{
    struct sched_run *run = context;
    struct observer *observer = &run->observer;
    struct seen seen;
    if (data->time_ns > observer->end_ns)
        return;
    if (run->perf_ns <= data->time_ns)
        run->perf_ns = perf_drain_until(observer->perf, data->time_ns, samples_take, observer);
    if (sched_events_decode(&observer->events, data, &seen))
        tracepoints_take(observer, &seen);
}

/* Returns how many records tracefs had. */
static uint64_t take_until(struct sched_run *run, int64_t until_ns)
{
    struct observer *observer = &run->observer;
    run->perf_ns = perf_look(observer->perf);
    const uint64_t count = trace_queue_drain(&observer->events.queue, until_ns, take_record, run);
    until_ns = MIN(until_ns, observer->end_ns);
    perf_drain_until(observer->perf, until_ns, samples_take, observer);
    observer->journal.now_ns = run->done_ns = MAX(run->done_ns, until_ns);
    return count;
}

static void end_slice(struct sched_run *run)
{
    struct observer *observer = &run->observer;
    struct journal *journal = &observer->journal;
    run->slice_ns = run->done_ns + SLICE_NS;
    tasks_tidy(observer);
    spaces_sweep(&observer->spaces);
    if (!journal->round)
        return;
    caveats_look(observer, run->targets.items, run->targets.count);
    NOTE(journal, MOMENT_TICK);
    if (!observer->options.is_sliced || run->done_ns >= observer->end_ns)
        return;
    journal_flush(journal);
    batch_sender_add(&run->bag,
                     &(struct event){EVENT_TICKS, run->done_ns + journal->epoch_offset_ns});
    tasks_begin_round(observer, ++run->round, false);
}

static void advance(struct sched_run *run, int64_t until_ns)
{
    struct observer *observer = &run->observer;
    while (run->done_ns < MIN(until_ns, observer->end_ns)) {
        take_until(run, MAX(MIN(MIN(until_ns, run->slice_ns), observer->roll_ns), run->done_ns));
        if (run->done_ns >= observer->roll_ns)
            roll_apply(observer);
        if (run->done_ns >= run->slice_ns)
            end_slice(run);
        if (run->bag.bytes > MAX_UNPOSTED_BYTES)
            post(run, EVENT_CAUGHT_UP, NULL);
    }
}

/* Records are still taken meanwhile, for what they say of births and names. */
static void skip_to(struct sched_run *run, int64_t until_ns, uint64_t lost, bool resumes)
{
    struct observer *observer = &run->observer;
    struct journal *journal = &observer->journal;
    NOTE(journal, MOMENT_GAP);
    journal->round = 0;
    lost += take_until(run, until_ns);
    observer->disks.pending.count = 0;
    journal->round = ++run->round;
    NOTE(journal, MOMENT_TICK);
    if (lost)
        batch_sender_add(
            &run->bag,
            &(struct event){EVENT_LOST, run->done_ns + journal->epoch_offset_ns, .count = lost});
    if (resumes && run->done_ns < observer->end_ns)
        tasks_begin_round(observer, run->round, true);
}

static void switch_on(struct sched_run *run)
{
    struct observer *observer = &run->observer;
    sched_events_switch(&observer->events, true);
    const int64_t now_ns = clock_now_ns();
    if (run->round) {
        skip_to(run, now_ns, 0, true);
    } else {
        take_until(run, now_ns);
        tasks_begin_round(observer, ++run->round, true);
    }
    roll_call(observer);
}

/*
 * A reader that is too slow would lose a little from every page. So recording stops until the
 * buffers are empty, which leaves whole stretches with clear gaps between.
 */
static void recover(struct sched_run *run, struct ring_progress progress)
{
    struct observer *observer = &run->observer;
    const int64_t stopped_ns = clock_now_ns();
    int64_t gap_until_ns = progress.gap_until_ns;
    sched_events_switch(&observer->events, false);
    do {
        progress = sched_events_read(&observer->events);
        gap_until_ns = MAX(gap_until_ns, progress.gap_until_ns);
    } while (progress.has_more);
    const uint64_t overruns = sched_events_overruns(&observer->events);
    map_free_with(&observer->roll, free);
    observer->roll_ns = NEVER_NS;
    skip_to(run, gap_until_ns, overruns - run->overruns, true);
    run->overruns = overruns;
    advance(run, stopped_ns);
    if (run->done_ns < observer->end_ns && clock_now_ns() < observer->end_ns)
        switch_on(run);
    else if (run->done_ns < observer->end_ns)
        skip_to(run, observer->end_ns, 0, false);
}

/* Returns whether there is more to read at once. */
static bool take_turn(struct sched_run *run)
{
    struct observer *observer = &run->observer;
    if (clock_now_ns() > observer->end_ns)
        sched_events_switch(&observer->events, false);
    const struct ring_progress progress = sched_events_read(&observer->events);
    if (progress.gap_until_ns)
        recover(run, progress);
    else
        advance(run, progress.whole_until_ns - SLACK_NS);
    if (clock_now_ns() >= run->post_ns)
        post(run, EVENT_CAUGHT_UP, NULL);
    return progress.has_more;
}

/* A thread that has told its parent of its end has yet to leave its CPU, hence the slack. */
static void keep_up(struct sched_run *run, int64_t until_ns)
{
    struct observer *observer = &run->observer;
    const int64_t nap_ns = observer->options.stack_sites ? SLACK_NS : NAP_NS;
    for (bool has_more = false; run->done_ns < observer->end_ns && clock_now_ns() < until_ns &&
                                !worker_is_stopping(run->bag.worker);) {
        const int64_t wake_ns =
            MIN(MIN(clock_now_ns() + nap_ns, observer->end_ns) + SLACK_NS, until_ns);
        AUTO_FREE void *order = worker_next_request(run->bag.worker, has_more ? 0 : wake_ns);
        if (order)
            observer->end_ns = MIN(observer->end_ns, clock_now_ns() + SLACK_NS);
        has_more = take_turn(run);
    }
}

static bool arm_files(struct sched_run *run, struct error *error)
{
    struct observer *observer = &run->observer;
    samples_arm_modules(observer, false);
    for (size_t i = 0; i < run->files.count && observer->events.topics & TOPIC_SIGNPOSTS; i++)
        if (!samples_arm_file(observer, run->files.items[i], error) && i < run->named_files)
            return false;
    return true;
}

static bool attach(struct sched_run *run, struct error *error)
{
    struct observer *observer = &run->observer;
    const struct sched_options *options = &observer->options;
    if (!sched_events_open(&observer->events, options->topics, !observer->is_whole_system, error) ||
        !trace_ids_open(&observer->ids, error))
        return false;
    observer->spaces.wants_areas = observer->events.topics & TOPIC_FAULTS;
    observer->spaces.wants_code = options->stack_sites || options->topics & TOPIC_SIGNPOSTS;
    observer->spaces.code.skips_debug_files = !options->stack_sites;
    samples_open(observer);
    run->done_ns = clock_now_ns();
    run->slice_ns = run->done_ns + SLICE_NS;
    return spaces_attach(&observer->spaces, observer->perf, &run->targets, error) &&
           arm_files(run, error);
}

static bool begin(struct sched_run *run, struct error *error)
{
    struct observer *observer = &run->observer;
    caveats_look(observer, run->targets.items, run->targets.count);
    if (!roll_follow(observer, error) || !sched_events_enable(&observer->events, error))
        return false;
    perf_enable_tracepoints(observer->perf);
    switch_on(run);
    if (observer->options.limit_ns)
        observer->end_ns = MIN(observer->end_ns, run->done_ns + observer->options.limit_ns);
    return true;
}

static bool trace(struct sched_run *run, struct error *error)
{
    struct observer *observer = &run->observer;
    const int64_t delay_ns = observer->options.delay_ns;
    if (!attach(run, error) || (!delay_ns && !begin(run, error)))
        return false;
    post(run, EVENT_READY, NULL);
    if (delay_ns) {
        keep_up(run, clock_now_ns() + delay_ns);
        if (observer->end_ns != NEVER_NS || worker_is_stopping(run->bag.worker))
            return true;
        if (!begin(run, error))
            return error->kind == ERROR_GONE;
    }
    keep_up(run, NEVER_NS);
    const uint64_t untold = perf_read_totals(observer->perf).untold;
    if (untold)
        NOTE(&observer->journal, MOMENT_DROPPED, MOMENT_VALUES(untold));
    end_slice(run);
    return true;
}

static void free_run(void *state)
{
    struct sched_run *run = state;
    vec_each (file, &run->files)
        free(*file);
    vec_free(&run->files);
    vec_free(&run->targets);
    free(run);
}

/* The instances are removed before the end is told, since the tool may then exit at once. */
static void run_main(struct worker *worker, void *state)
{
    struct sched_run *run = state;
    struct observer *observer = &run->observer;
    struct error error;
    run->bag.worker = worker;
    spaces_init(&observer->spaces, &observer->journal);
    const bool succeeded = trace(run, &error);
    perf_close(observer->perf);
    sched_events_close(&observer->events);
    trace_ids_close(&observer->ids);
    tasks_free(observer);
    spaces_free(&observer->spaces);
    disks_free(&observer->disks);
    reader_close(&observer->reader.reader);
    map_free_with(&observer->roll, free);
    map_free(&observer->lock_numbers);
    map_free(&observer->armed_files);
    post(run, EVENT_END, succeeded ? NULL : &error);
    journal_free(&observer->journal);
    free_run(run);
}

static struct sched_run *new_run(const struct source_request *request,
                                 const struct target_list *targets)
{
    struct sched_run *run = alloc_zeroed(1, sizeof *run);
    struct observer *observer = &run->observer;
    observer->options = request->sched;
    observer->is_whole_system = request->scope.everything;
    observer->end_ns = observer->roll_ns = NEVER_NS;
    observer->journal = (struct journal){{batch_sender_add, &run->bag}, clock_epoch_offset_ns()};
    observer->reader.reader.timeout_ns = 50 * MILLISECOND_NS;
    vec_each (target, &targets->items) {
        vec_push(&run->targets, target->process.id.pid);
        if (target->launched && !request->sched.delay_ns)
            observer->launched = target->process.id.pid;
    }
    for (size_t i = 0; i < request->sched.file_count; i++)
        vec_push(&run->files, alloc_text(request->sched.files[i]));
    run->named_files = request->sched.named_file_count;
    return run;
}

static struct source *open_source(const struct source_kind *kind, struct loop *loop,
                                  const struct source_request *request,
                                  const struct target_list *targets, struct event_sink sink,
                                  struct error *error)
{
    static const struct worker_plan plan = {run_main, free_run,
                                            "tracing is held up, by a target's lock or by a mount"};
    return worker_source_open(kind, loop, sink, &plan, new_run(request, targets), error);
}

const struct source_kind sched_source = {
    .name = "tracefs",
    .stream_types = STREAM_MOMENTS,
    .open = open_source,
    .finish = worker_source_finish,
    .close = worker_source_close,
};
