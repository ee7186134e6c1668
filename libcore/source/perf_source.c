/* Runs a sampler on a worker's thread, by the clock, and passes its events to the loop's. */

#include <sys/prctl.h>

#include "libcore/base/clock.h"
#include "libcore/base/worker.h"
#include "libcore/source/event_batch.h"
#include "libcore/source/sampler.h"
#include "libcore/source/source.h"

#define FLUSH_PERIOD_NS (250 * MILLISECOND_NS)
#define LONGEST_NAP_NS (10 * MILLISECOND_NS)
#define START_PATIENCE_NS (15 * SECOND_NS)
#define FINISH_PATIENCE_NS SECOND_NS

struct sampling {
    struct process_label process;
    bool awaits_exec;
    int64_t interval_ns;
    struct event_batch *batch;
};

static void add_to_batch(void *context, const struct event *event)
{
    const struct sampling *sampling = context;
    event_batch_add(sampling->batch, event);
}

static void post(struct worker *worker, struct sampling *sampling, enum event_kind kind,
                 const struct error *error)
{
    const int64_t now_ns = clock_read_ns(CLOCK_REALTIME);
    add_to_batch(sampling, &(struct event){.kind = kind, .time_ns = now_ns, .error = error});
    worker_post(worker, sampling->batch);
    sampling->batch = alloc_zeroed(1, sizeof *sampling->batch);
}

/* Any request means "finish". A tick that comes too late is left out, and so lowers the rate. */
static void keep_time(struct worker *worker, struct sampling *sampling, struct sampler *sampler)
{
    const int64_t interval_ns = sampling->interval_ns;
    int64_t now_ns = clock_now_ns();
    int64_t tick_ns = now_ns + interval_ns, flush_ns = now_ns + FLUSH_PERIOD_NS;
    for (;;) {
        AUTO_FREE void *request =
            worker_next_request(worker, MIN(tick_ns, now_ns + LONGEST_NAP_NS));
        if (request || worker_is_stopping(worker))
            return;
        if (clock_now_ns() < tick_ns)
            sampler_drain(sampler);
        else
            sampler_tick(sampler);
        now_ns = clock_now_ns();
        if (now_ns >= tick_ns)
            tick_ns = now_ns + interval_ns - (now_ns - tick_ns) % interval_ns;
        if (now_ns >= flush_ns) {
            flush_ns = now_ns + FLUSH_PERIOD_NS;
            sampler_flush(sampler, false);
            post(worker, sampling, EVENT_CAUGHT_UP, NULL);
        }
    }
}

static void run(struct worker *worker, void *state)
{
    AUTO_FREE struct sampling *sampling = state;
    struct error error;
    sampling->batch = alloc_zeroed(1, sizeof *sampling->batch);
    /* With slack, the kernel would bundle our wake-ups with the target's timers, and bias them. */
    prctl(PR_SET_TIMERSLACK, 1UL);

    struct sampler *sampler =
        sampler_open(&sampling->process, sampling->awaits_exec, sampling->interval_ns,
                     (struct event_sink){add_to_batch, sampling}, &error);
    if (sampler) {
        /* The first tick reads every stack and its tables, and is not part of the duration. */
        sampler_tick(sampler);
        post(worker, sampling, EVENT_READY, NULL);
        keep_time(worker, sampling, sampler);
        sampler_drain(sampler);
        sampler_flush(sampler, true);
    }
    post(worker, sampling, EVENT_END, sampler ? NULL : &error);
    if (sampler)
        sampler_close(sampler);
    event_batch_free(sampling->batch);
}

struct perf_source {
    struct source source;
    struct loop *loop;
    struct event_sink sink;
    struct process_label process;
    struct worker *worker;
    struct watch *watchdog;
    bool ready, finishing;
};

static void receive(void *owner, void *message)
{
    struct perf_source *source = owner;
    const struct event_batch *batch = message;
    vec_each (event, &batch->events) {
        source->ready |= event->kind == EVENT_READY;
        if (event->kind == EVENT_END || (event->kind == EVENT_READY && !source->finishing))
            loop_cancel(&source->watchdog);
        source->sink.take(source->sink.context, event);
    }
    event_batch_free(message);
}

/* The worker is waiting on one of the target's locks, and is left there. */
static void give_up(void *context)
{
    struct perf_source *source = context;
    struct error error;
    process_fail_read(&source->process, "the stacks", &(struct read_result){.blocked = true},
                      &error);
    if (source->ready)
        event_send(source->sink, (struct event){.kind = EVENT_NOTICE, .text = error.text});
    event_send(source->sink,
               (struct event){.kind = EVENT_END, .error = source->ready ? NULL : &error});
}

static void watch_over(struct perf_source *source, int64_t patience_ns)
{
    loop_cancel(&source->watchdog);
    source->watchdog = loop_timer(source->loop, patience_ns, 0, (struct callback){give_up, source});
}

static struct source *open_source(const struct source_kind *kind, struct loop *loop,
                                  const struct source_request *request,
                                  const struct target_list *targets, struct event_sink sink,
                                  struct error *error)
{
    static const struct worker_job job = {run, receive, event_batch_free};
    const struct target *target = &targets->items.items[0];
    struct sampling *sampling =
        NEW(struct sampling, .process = target->process, .awaits_exec = target->launched,
            .interval_ns = request->interval_ns);
    struct perf_source *source = NEW(struct perf_source, .source.kind = kind, .loop = loop,
                                     .sink = sink, .process = target->process);
    source->worker = worker_start(loop, &job, sampling, source, error);
    if (!source->worker) {
        free(sampling);
        free(source);
        return NULL;
    }
    watch_over(source, START_PATIENCE_NS);
    return &source->source;
}

static void finish_source(struct source *base)
{
    struct perf_source *source = CONTAINER_OF(base, struct perf_source, source);
    source->finishing = true;
    worker_ask(source->worker);
    watch_over(source, FINISH_PATIENCE_NS);
}

static void close_source(struct source *base)
{
    struct perf_source *source = CONTAINER_OF(base, struct perf_source, source);
    loop_cancel(&source->watchdog);
    worker_stop(source->worker);
    free(source);
}

const struct source_kind perf_source = {
    .name = "perf",
    .subjects = SUBJECT_STACKS,
    .open = open_source,
    .finish = finish_source,
    .close = close_source,
};
