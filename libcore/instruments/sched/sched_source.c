/*
 * systrace's source: the loop that reads the kernel's records and passes on trace records.
 *
 * Merging. tracefs and perf have a ring for each CPU, and use the same clock. Only records up to
 * the time to which all the tracefs rings have been read are handled. Before each tracefs record,
 * perf is drained up to that record's time, so its mappings and its stack are already known.
 *
 * Rounds. A round starts with TRACE_BEGIN and defines its threads and labels again, so it can be
 * read without those before it. One starts after each gap, and with --window at each tick, so that
 * old rounds can be dropped. While the writer's round is 0, nothing is written.
 *
 * Gaps. When a tracefs ring overflows, no thread's state is certain any more. Nothing is written
 * from TRACE_GAP until all rings are complete again. Every state is then unknown until a record or
 * a new scan of /proc shows it.
 */

#include <assert.h>

#include "libcore/instruments/sched/sched_tracer.h"
#include "libcore/session/worker_source.h"

/* A record gets its timestamp a little before it can be read. */
#define SLACK_NS (2 * MILLISECOND_NS)
#define POLL_NS (10 * MILLISECOND_NS)
#define SEND_PERIOD_NS (100 * MILLISECOND_NS)
#define TICK_NS (250 * MILLISECOND_NS)

enum { MAX_UNSENT_BYTES = 1 << 20 };

struct sched_run {
    struct batch_sender sender;
    pid_list targets;
    VEC(char *) files;
    size_t named_files; /* those that the user gave; the rest need not have signposts */
    uint32_t round;
    int64_t done_ns; /* all records up to here have been taken */
    int64_t perf_ns; /* of perf's next record */
    int64_t send_ns, tick_ns;
    uint64_t overruns;
    struct sched_tracer tracer;
};

static void send_batch(struct sched_run *run, enum event_kind kind, const struct error *error)
{
    struct trace_writer *writer = &run->tracer.writer;
    trace_writer_flush(writer);
    batch_sender_send(&run->sender, kind, run->done_ns + writer->epoch_offset_ns, error);
    run->send_ns = clock_now_ns() + SEND_PERIOD_NS;
}

static void take_record(void *context, const struct trace_data *data)
{
    struct sched_run *run = context;
    struct sched_tracer *tracer = &run->tracer;
    struct sched_event event;
    if (data->time_ns > tracer->end_ns)
        return;
    if (run->perf_ns <= data->time_ns)
        run->perf_ns = perf_drain_until(tracer->perf, data->time_ns, samples_take, tracer);
    if (sched_events_decode(&tracer->events, data, &event))
        tracepoints_take(tracer, &event);
}

/* Returns how many records tracefs had. */
static uint64_t take_until(struct sched_run *run, int64_t until_ns)
{
    struct sched_tracer *tracer = &run->tracer;
    run->perf_ns = perf_refresh(tracer->perf);
    const uint64_t count = trace_queue_drain(&tracer->events.queue, until_ns, take_record, run);
    until_ns = MIN(until_ns, tracer->end_ns);
    perf_drain_until(tracer->perf, until_ns, samples_take, tracer);
    tracer->writer.now_ns = run->done_ns = MAX(run->done_ns, until_ns);
    return count;
}

static void write_tick(struct sched_run *run)
{
    struct sched_tracer *tracer = &run->tracer;
    struct trace_writer *writer = &tracer->writer;
    run->tick_ns = run->done_ns + TICK_NS;
    tasks_sweep(tracer);
    perf_follower_sweep(&tracer->follower);
    if (!writer->round)
        return;
    notices_check(tracer, run->targets.items, run->targets.count);
    NOTE(writer, TRACE_TICK);
    if (!tracer->options.has_rounds || run->done_ns >= tracer->end_ns)
        return;
    trace_writer_flush(writer);
    event_batch_add(&run->sender.batch,
                    &(struct event){EVENT_TICKS, run->done_ns + writer->epoch_offset_ns});
    tasks_begin_round(tracer, ++run->round, false);
}

static void advance(struct sched_run *run, int64_t until_ns)
{
    struct sched_tracer *tracer = &run->tracer;
    while (run->done_ns < MIN(until_ns, tracer->end_ns)) {
        take_until(run,
                   MAX(MIN(MIN(until_ns, run->tick_ns), tracer->thread_scan_ns), run->done_ns));
        if (run->done_ns >= tracer->thread_scan_ns)
            thread_scan_apply(tracer);
        if (run->done_ns >= run->tick_ns)
            write_tick(run);
        if (run->sender.batch.store.size > MAX_UNSENT_BYTES)
            send_batch(run, EVENT_CAUGHT_UP, NULL);
    }
}

/* The records in the gap are still handled, to learn of new tasks and names. */
static void write_gap(struct sched_run *run, int64_t until_ns, uint64_t lost, bool resumes)
{
    struct sched_tracer *tracer = &run->tracer;
    struct trace_writer *writer = &tracer->writer;
    assert(writer->round == run->round);
    NOTE(writer, TRACE_GAP);
    writer->round = 0;
    lost += take_until(run, until_ns);
    tracer->disks.pending.count = 0;
    writer->round = ++run->round;
    NOTE(writer, TRACE_TICK);
    if (lost)
        event_batch_add(
            &run->sender.batch,
            &(struct event){EVENT_LOST, run->done_ns + writer->epoch_offset_ns, .count = lost});
    if (resumes && run->done_ns < tracer->end_ns)
        tasks_begin_round(tracer, run->round, true);
}

static void switch_on(struct sched_run *run)
{
    struct sched_tracer *tracer = &run->tracer;
    sched_events_switch(&tracer->events, true);
    const int64_t now_ns = clock_now_ns();
    if (run->round) {
        write_gap(run, now_ns, 0, true);
    } else {
        take_until(run, now_ns);
        tasks_begin_round(tracer, ++run->round, true);
    }
    thread_scan_start(tracer);
}

/*
 * A reader that is too slow would lose a little from every page. So recording stops until the
 * buffers are empty, which leaves complete periods with clear gaps between them.
 */
static void recover(struct sched_run *run, struct ring_progress progress)
{
    struct sched_tracer *tracer = &run->tracer;
    const int64_t stopped_ns = clock_now_ns();
    int64_t gap_until_ns = progress.gap_until_ns;
    sched_events_switch(&tracer->events, false);
    do {
        progress = sched_events_read(&tracer->events);
        gap_until_ns = MAX(gap_until_ns, progress.gap_until_ns);
    } while (progress.has_more);
    const uint64_t overruns = sched_events_overruns(&tracer->events);
    map_free_with(&tracer->thread_scan, free);
    tracer->thread_scan_ns = NEVER_NS;
    write_gap(run, gap_until_ns, overruns - run->overruns, true);
    run->overruns = overruns;
    advance(run, stopped_ns);
    if (run->done_ns < tracer->end_ns && clock_now_ns() < tracer->end_ns)
        switch_on(run);
    else if (run->done_ns < tracer->end_ns)
        write_gap(run, tracer->end_ns, 0, false);
}

/* Returns whether there is more to read at once. */
static bool read_once(struct sched_run *run)
{
    struct sched_tracer *tracer = &run->tracer;
    if (clock_now_ns() > tracer->end_ns)
        sched_events_switch(&tracer->events, false);
    const struct ring_progress progress = sched_events_read(&tracer->events);
    if (progress.gap_until_ns)
        recover(run, progress);
    else
        advance(run, progress.whole_until_ns - SLACK_NS);
    perf_follower_offer_plans(&tracer->follower);
    if (clock_now_ns() >= run->send_ns)
        send_batch(run, EVENT_CAUGHT_UP, NULL);
    return progress.has_more;
}

/* A thread that has told its parent of its end has yet to leave its CPU, hence the slack. */
static void read_until(struct sched_run *run, int64_t until_ns)
{
    struct sched_tracer *tracer = &run->tracer;
    const int64_t poll_ns = tracer->options.stack_sites ? SLACK_NS : POLL_NS;
    for (bool has_more = false; run->done_ns < tracer->end_ns && clock_now_ns() < until_ns &&
                                !worker_is_stopping(run->sender.worker);) {
        const int64_t wake_ns =
            MIN(MIN(clock_now_ns() + poll_ns, tracer->end_ns) + SLACK_NS, until_ns);
        AUTO_FREE void *stop_request =
            worker_next_request(run->sender.worker, has_more ? 0 : wake_ns);
        if (stop_request)
            tracer->end_ns = MIN(tracer->end_ns, clock_now_ns() + SLACK_NS);
        has_more = read_once(run);
    }
}

static bool arm_files(struct sched_run *run, struct error *error)
{
    struct sched_tracer *tracer = &run->tracer;
    samples_arm_modules(tracer, false);
    for (size_t i = 0; i < run->files.count && tracer->events.topics & TOPIC_SIGNPOSTS; i++)
        if (!samples_arm_file(tracer, run->files.items[i], error) && i < run->named_files)
            return false;
    return true;
}

static bool attach(struct sched_run *run, struct error *error)
{
    struct sched_tracer *tracer = &run->tracer;
    const struct sched_options *options = &tracer->options;
    if (!sched_events_open(&tracer->events, options->topics, !tracer->is_whole_system, error) ||
        !trace_ids_open(&tracer->ids, error))
        return false;
    struct unwinder *unwinder = &tracer->follower.unwinder;
    if (tracer->events.topics & TOPIC_FAULTS)
        unwinder->processes.labels = &tracer->writer;
    if (!options->stack_sites && !(options->topics & TOPIC_SIGNPOSTS))
        unwinder->processes.loader.load = NULL;
    unwinder->modules.skips_debug_files = !options->stack_sites;
    samples_open(tracer);
    run->done_ns = clock_now_ns();
    run->tick_ns = run->done_ns + TICK_NS;
    return perf_follower_attach(&tracer->follower, tracer->perf, &run->targets, error) &&
           arm_files(run, error);
}

static bool begin(struct sched_run *run, struct error *error)
{
    struct sched_tracer *tracer = &run->tracer;
    notices_check(tracer, run->targets.items, run->targets.count);
    if (!thread_scan_follow(tracer, error) || !sched_events_enable(&tracer->events, error))
        return false;
    perf_enable_tracepoints(tracer->perf);
    switch_on(run);
    if (tracer->options.limit_ns)
        tracer->end_ns = MIN(tracer->end_ns, run->done_ns + tracer->options.limit_ns);
    return true;
}

static bool trace(struct sched_run *run, struct error *error)
{
    struct sched_tracer *tracer = &run->tracer;
    const int64_t delay_ns = tracer->options.delay_ns;
    if (!attach(run, error) || (!delay_ns && !begin(run, error)))
        return false;
    send_batch(run, EVENT_READY, NULL);
    if (delay_ns) {
        read_until(run, clock_now_ns() + delay_ns);
        if (tracer->end_ns != NEVER_NS || worker_is_stopping(run->sender.worker))
            return true;
        if (!begin(run, error))
            return error->kind == ERROR_GONE;
    }
    read_until(run, NEVER_NS);
    const uint64_t unreported = perf_read_totals(tracer->perf).unreported;
    if (unreported)
        NOTE(&tracer->writer, TRACE_DROPPED, TRACE_VALUES(unreported));
    write_tick(run);
    return true;
}

static void free_run(void *state)
{
    struct sched_run *run = state;
    vec_free_all(&run->files);
    vec_free(&run->targets);
    free(run);
}

/* The instances are removed before EVENT_END is sent, since the tool may then exit at once. */
static void run_main(struct worker *worker, void *state)
{
    struct sched_run *run = state;
    struct sched_tracer *tracer = &run->tracer;
    struct error error;
    run->sender.worker = worker;
    perf_follower_init(&tracer->follower, &tracer->writer);
    const bool succeeded = trace(run, &error);
    perf_close(tracer->perf);
    sched_events_close(&tracer->events);
    trace_ids_close(&tracer->ids);
    tasks_free(tracer);
    unwinder_free(&tracer->follower.unwinder);
    disks_free(&tracer->disks);
    reader_close(&tracer->reader.reader);
    map_free_with(&tracer->thread_scan, free);
    map_free(&tracer->lock_numbers);
    map_free(&tracer->armed_files);
    send_batch(run, EVENT_END, succeeded ? NULL : &error);
    trace_writer_free(&tracer->writer);
    free_run(run);
}

static struct sched_run *new_run(const struct source_request *request,
                                 const struct target_list *targets)
{
    struct sched_run *run = alloc_zeroed(1, sizeof *run);
    struct sched_tracer *tracer = &run->tracer;
    tracer->options = request->sched;
    tracer->is_whole_system = request->scope.everything;
    tracer->end_ns = tracer->thread_scan_ns = NEVER_NS;
    tracer->writer = (struct trace_writer){.sink = {event_batch_add, &run->sender.batch},
                                           .epoch_offset_ns = clock_epoch_offset_ns()};
    tracer->reader.reader.timeout_ns = 50 * MILLISECOND_NS;
    vec_each (target, &targets->items) {
        vec_push(&run->targets, target->process.id.pid);
        if (target->launched && !request->sched.delay_ns)
            tracer->launched = target->process.id.pid;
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
    static const struct worker_plan plan = {
        .run = run_main,
        .discard = free_run,
        .held_up = "tracing is held up, by a target's lock or by a mount"};
    return worker_source_open(kind, loop, sink, &plan, new_run(request, targets), error);
}

const struct source_kind sched_source = {
    .name = "tracefs",
    .open = open_source,
    .finish = worker_source_finish,
    .close = worker_source_close,
};
