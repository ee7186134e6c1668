/* The sources of stacks. Each has a run on a worker's thread, and passes its events to the loop's.
 */

#include "libcore/source/event_batch.h"
#include "libcore/source/stacks/stack_run.h"

#define START_PATIENCE_NS (15 * SECOND_NS)
#define FINISH_PATIENCE_NS SECOND_NS

struct stack_source {
    struct source source;
    struct loop *loop;
    struct event_sink sink;
    struct process_label process;
    struct worker *worker;
    struct watch *watchdog;
    struct stack_wishes wishes;
    uint32_t labels;
    bool ready, finishing, is_last_look;
};

static void receive(void *owner, void *message)
{
    struct stack_source *source = owner;
    const struct event_batch *batch = message;
    vec_each (event, &batch->events) {
        if (source->is_last_look && source->ready &&
            (event->kind == EVENT_READY || event->kind == EVENT_PORTRAIT))
            continue;
        source->ready |= event->kind == EVENT_READY;
        source->labels += event->kind == EVENT_LABEL;
        if (event->kind == EVENT_END || (event->kind == EVENT_READY && !source->finishing))
            loop_cancel(&source->watchdog);
        source->sink.take(source->sink.context, event);
    }
    event_batch_free(message);
}

static const struct worker_job job = {stack_run_main, receive, event_batch_free};

static void watch_over(struct stack_source *source, int64_t patience_ns);

static bool take_last_look(struct stack_source *source)
{
    struct stack_run *run =
        stack_run_new_last_look(&source->process, source->wishes, source->labels);
    struct worker *worker = worker_start(source->loop, &job, run, source, &(struct error){0});
    if (!worker) {
        stack_run_free(run);
        return false;
    }
    worker_stop(source->worker);
    source->worker = worker;
    source->is_last_look = true;
    watch_over(source, 2 * FINISH_PATIENCE_NS);
    return true;
}

/* The worker is waiting on one of the target's locks, and is left there. */
static void give_up(void *context)
{
    struct stack_source *source = context;
    struct error error;
    process_fail_read(&source->process, "the stacks", &(struct read_result){.blocked = true},
                      &error);
    const bool looks = !source->wishes.is_timed;
    if (!source->is_last_look)
        event_send(source->sink,
                   (struct event){
                       .kind = EVENT_NOTICE,
                       .text = looks ? "reading a stack blocked, so the samples stop early, and "
                                       "end with one look from outside"
                                     : "reading a stack blocked, so the samples stop early"});
    if (looks && !source->is_last_look && take_last_look(source))
        return;
    event_send(source->sink,
               (struct event){.kind = EVENT_END, .error = source->ready ? NULL : &error});
}

static void watch_over(struct stack_source *source, int64_t patience_ns)
{
    loop_cancel(&source->watchdog);
    source->watchdog = loop_timer(source->loop, patience_ns, 0, (struct callback){give_up, source});
}

static struct source *open_source(const struct source_kind *kind, struct loop *loop,
                                  const struct source_request *request,
                                  const struct target_list *targets, struct event_sink sink,
                                  struct error *error)
{
    const struct process_label all = {.name = "any"};
    if (kind != &perf_source && (scope_is_open(&request->scope) || request->wishes.counter)) {
        error_set(error, ERROR_USAGE, "ptrace samples only processes, and only by time");
        return NULL;
    }
    struct stack_run *run =
        stack_run_new(kind == &perf_source ? &by_perf : &by_polling, request, targets);
    struct stack_source *source =
        NEW(struct stack_source, .source.kind = kind, .loop = loop, .sink = sink,
            .process = targets->items.count ? targets->items.items[0].process : all,
            .wishes = request->wishes);
    source->worker = worker_start(loop, &job, run, source, error);
    if (!source->worker) {
        stack_run_free(run);
        free(source);
        return NULL;
    }
    watch_over(source, START_PATIENCE_NS);
    return &source->source;
}

static void finish_source(struct source *base)
{
    struct stack_source *source = CONTAINER_OF(base, struct stack_source, source);
    source->finishing = true;
    worker_request(source->worker, NEW(enum stack_order, ORDER_FINISH));
    watch_over(source, FINISH_PATIENCE_NS);
}

static void pause_source(struct source *base, bool pauses)
{
    const struct stack_source *source = CONTAINER_OF(base, struct stack_source, source);
    worker_request(source->worker, NEW(enum stack_order, pauses ? ORDER_PAUSE : ORDER_RESUME));
}

static void close_source(struct source *base)
{
    struct stack_source *source = CONTAINER_OF(base, struct stack_source, source);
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
    .pause = pause_source,
};

const struct source_kind polling_source = {
    .name = "ptrace",
    .cost = "it stops each running thread for some microseconds at each sample, which can cut a "
            "large read or write short",
    .subjects = SUBJECT_STACKS,
    .open = open_source,
    .finish = finish_source,
    .close = close_source,
    .pause = pause_source,
};
