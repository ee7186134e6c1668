/* The source of an allocation log's sites. A job polls the log, and gives a batch of events. */

#include "libcore/base/clock.h"
#include "libcore/base/job.h"
#include "libcore/instruments/heap/site_poll.h"
#include "libcore/session/event_batch.h"
#include "libcore/session/source.h"

/* Polling takes at most this share of the time. */
enum { BUSY_PERCENT = 20 };

struct poll_result {
    struct error error;
    struct event_batch batch;
    int64_t cost_ns;
};

struct alloc_log_source {
    struct source source;
    struct loop *loop;
    const struct source_request *request;
    struct event_sink sink;
    struct job *job;
    struct watch *timer; /* NULL while a poll is under way */
    bool is_launched, is_ready, is_finishing, is_last, has_seen_alloc_log;
};

static void *perform(void *poll, UNUSED const void *request)
{
    struct poll_result *result = NEW(struct poll_result, .cost_ns = -clock_now_ns());
    if (site_poll_next(poll, (struct event_sink){event_batch_add, &result->batch}, &result->error))
        result->error.kind = ERROR_NONE;
    result->cost_ns += clock_now_ns();
    return result;
}

static void free_result(void *pointer)
{
    struct poll_result *result = pointer;
    event_batch_free(&result->batch);
    free(result);
}

static void send_mark(struct alloc_log_source *source, enum event_kind kind,
                      const struct error *error)
{
    struct event event = {.kind = kind, .time_ns = clock_read_ns(CLOCK_REALTIME)};
    event.error = error;
    source->is_ready |= kind == EVENT_READY;
    event_send(source->sink, event);
}

static void ask(void *context)
{
    struct alloc_log_source *source = context;
    loop_cancel(&source->timer);
    if (source->is_launched && !source->is_ready)
        send_mark(source, EVENT_READY, NULL);
    source->is_last = source->is_finishing || source->request->options.once;
    job_ask(source->job, NULL, 0);
}

static void ask_after(struct alloc_log_source *source, int64_t delay_ns)
{
    loop_cancel(&source->timer);
    source->timer = loop_timer(source->loop, delay_ns, 0, (struct callback){ask, source});
}

static void deliver(struct alloc_log_source *source, const struct poll_result *result)
{
    if (!source->is_ready)
        send_mark(source, EVENT_READY, NULL);
    event_batch_send(&result->batch, source->sink);
    send_mark(source, EVENT_CAUGHT_UP, NULL);
}

/* A command has no allocation log for a moment around each exec, which is not worth a word. */
static const char *notice_for(const struct alloc_log_source *source, const struct error *error)
{
    if (!source->is_last)
        return error->kind == ERROR_GONE || error->kind == ERROR_UNFIT ? NULL : error->text;
    return source->has_seen_alloc_log ? "it ended unannounced, so its last moments are missing"
                                      : "it ended before its log could be read";
}

static int64_t poll_delay_ns(const struct alloc_log_source *source, int64_t cost_ns)
{
    const int64_t interval_ns = source->request->interval_ns;
    if (source->is_finishing)
        return 0;
    return source->has_seen_alloc_log ? MAX(interval_ns, cost_ns * (100 / BUSY_PERCENT))
                                      : interval_ns / 10;
}

/* Only a failure at the very start ends the run. */
static void receive(void *owner, void *message)
{
    struct alloc_log_source *source = owner;
    struct poll_result *result = message;
    const struct error *error = result->error.kind ? &result->error : NULL;
    source->has_seen_alloc_log |= !error;
    if (!error)
        deliver(source, result);
    else if (source->is_ready && notice_for(source, error))
        event_notify(source->sink, "%s", notice_for(source, error));
    if (source->is_last || !source->is_ready)
        send_mark(source, EVENT_END, source->is_ready ? NULL : error);
    else
        ask_after(source, poll_delay_ns(source, result->cost_ns));
    free_result(result);
}

static struct source *open_source(const struct source_kind *kind, struct loop *loop,
                                  const struct source_request *request,
                                  const struct target_list *targets, struct event_sink sink,
                                  UNUSED struct error *error)
{
    static const struct job_kind polling = {perform, site_poll_free, free_result};
    const struct target *target = &targets->items.items[0];
    struct alloc_log_source *source =
        NEW(struct alloc_log_source, .source = {kind}, .loop = loop, .request = request,
            .sink = sink, .is_launched = target->launched);
    source->job =
        job_start(loop, &polling, NEW(struct site_poll, target->process), receive, source);
    ask_after(source, 0);
    return &source->source;
}

static void finish_source(struct source *base)
{
    struct alloc_log_source *source = CONTAINER_OF(base, struct alloc_log_source, source);
    source->is_finishing = true;
    if (source->timer)
        ask_after(source, 0);
}

static void close_source(struct source *base)
{
    struct alloc_log_source *source = CONTAINER_OF(base, struct alloc_log_source, source);
    loop_cancel(&source->timer);
    job_stop(source->job);
    free(source);
}

const struct source_kind alloc_log_source = {
    .name = "mallocdebug",
    .open = open_source,
    .finish = finish_source,
    .close = close_source,
};
