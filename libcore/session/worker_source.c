#include "libcore/session/worker_source.h"

#include "libcore/base/shortage.h"

#define START_TIMEOUT_NS (30 * SECOND_NS)
#define FINISH_TIMEOUT_NS (20 * SECOND_NS)

static struct worker_source *of(struct source *source)
{
    return CONTAINER_OF(source, struct worker_source, source);
}

/*
 * After a shortage, events may tell of threads that have "gone" or files that "cannot be read", so
 * they are dropped. The worker still gets the time to undo what it has set up in the kernel.
 */
static void take_after_shortage(void *context, const struct event *event)
{
    struct worker_source *source = context;
    if (event->kind == EVENT_END) {
        loop_cancel(&source->watchdog);
        event_send(source->sink, (struct event){.kind = EVENT_END,
                                                .time_ns = event->time_ns,
                                                .error = shortage_noted()});
    } else if (!source->is_finishing) {
        worker_source_finish(&source->source);
    }
}

static void take(void *context, const struct event *event)
{
    struct worker_source *source = context;
    if (event->kind == EVENT_END || (event->kind == EVENT_READY && !source->is_finishing))
        loop_cancel(&source->watchdog);
    source->sink.take(source->sink.context, event);
}

static void receive(void *owner, void *message)
{
    event_batch_send(message,
                     (struct event_sink){shortage_noted() ? take_after_shortage : take, owner});
    event_batch_destroy(message);
}

static void set_watchdog(struct worker_source *source, int64_t timeout_ns)
{
    loop_cancel(&source->watchdog);
    source->watchdog =
        loop_timer(source->loop, timeout_ns, 0, (struct callback){source->give_up, source});
}

bool worker_source_start(struct worker_source *source, void (*run)(struct worker *, void *state),
                         void *state, int64_t timeout_ns, struct error *error)
{
    struct worker *worker = worker_start(
        source->loop,
        &(struct worker_job){.run = run, .receive = receive, .discard = event_batch_destroy}, state,
        source, error);
    if (!worker)
        return false;
    worker_stop(source->worker);
    source->worker = worker;
    set_watchdog(source, timeout_ns);
    return true;
}

static void fail_held_up(void *context)
{
    const struct worker_source *source = context;
    struct error error;
    error_set(&error, ERROR_BLOCKED, "%s; see ptop --stuck", source->held_up);
    event_send(source->sink, (struct event){.kind = EVENT_END, .error = &error});
}

struct source *worker_source_open(const struct source_kind *kind, struct loop *loop,
                                  struct event_sink sink, const struct worker_plan *plan,
                                  void *state, struct error *error)
{
    struct worker_source *source = NEW(struct worker_source, .source.kind = kind, .loop = loop,
                                       .sink = sink, .finish_timeout_ns = FINISH_TIMEOUT_NS,
                                       .give_up = fail_held_up, .held_up = plan->held_up);
    if (worker_source_start(source, plan->run, state, START_TIMEOUT_NS, error))
        return &source->source;
    plan->discard(state);
    free(source);
    return NULL;
}

void worker_source_finish(struct source *source)
{
    of(source)->is_finishing = true;
    worker_request(of(source)->worker, NEW(enum source_order, ORDER_FINISH));
    set_watchdog(of(source), of(source)->finish_timeout_ns);
}

void worker_source_pause(struct source *source, bool pauses)
{
    worker_request(of(source)->worker, NEW(enum source_order, pauses ? ORDER_PAUSE : ORDER_RESUME));
}

void worker_source_close(struct source *source)
{
    loop_cancel(&of(source)->watchdog);
    worker_stop(of(source)->worker);
    free(source);
}

void batch_sender_send(struct batch_sender *sender, enum event_kind kind, int64_t time_ns,
                       const struct error *error)
{
    struct event last = {.kind = kind, .time_ns = time_ns};
    last.error = error; /* not in the initialiser, which need not zero the rest of the union */
    event_batch_add(&sender->batch, &last);
    worker_post(sender->worker, alloc_copy(&sender->batch, sizeof sender->batch));
    sender->batch = (struct event_batch){0};
}
