/*
 * The sources of stacks. Each has a run on a worker's thread, and passes its events to the loop's.
 */

#include "libcore/instruments/sampler/public.h"
#include "libcore/instruments/sampler/stack_run.h"

#define START_TIMEOUT_NS (15 * SECOND_NS)
#define FINISH_TIMEOUT_NS SECOND_NS

struct stack_source {
    struct worker_source base;
    struct event_sink sink;
    struct process_label process;
    struct stack_options options;
    uint32_t labels;
    bool ready, is_final_snapshot;
};

static void take(void *context, const struct event *event)
{
    struct stack_source *source = context;
    if (source->is_final_snapshot && source->ready &&
        (event->kind == EVENT_READY || event->kind == EVENT_PROCESS_INFO))
        return;
    source->ready |= event->kind == EVENT_READY;
    source->labels += event->kind == EVENT_LABEL;
    source->sink.take(source->sink.context, event);
}

static bool start(struct stack_source *source, struct stack_run *run, int64_t timeout_ns,
                  struct error *error)
{
    if (worker_source_start(&source->base, stack_run_main, run, timeout_ns, error))
        return true;
    stack_run_free(run);
    return false;
}

/* One look from outside, after a run got stuck. Its labels follow that run's. */
static bool take_final_snapshot(struct stack_source *source)
{
    struct source_request request = {.options = source->options};
    struct target target = {.process = source->process};
    const struct target_list targets = {.items = {.items = &target, .count = 1}};
    request.options.once = true;
    struct stack_run *run = stack_run_new(&from_outside, &request, &targets, source->labels);
    return source->is_final_snapshot =
               start(source, run, 2 * FINISH_TIMEOUT_NS, &(struct error){0});
}

/* The worker is waiting on one of the target's locks, and is left there. */
static void give_up(void *context)
{
    struct stack_source *source = context;
    struct error error;
    process_fail_read(&source->process, "the stacks", &(struct read_result){.blocked = true},
                      &error);
    const bool looks = !source->options.is_timed;
    if (!source->is_final_snapshot)
        event_notify(source->sink, "reading a stack blocked, so the samples stop early%s",
                     looks ? ", and end with one look from outside" : "");
    if (looks && !source->is_final_snapshot && take_final_snapshot(source))
        return;
    event_send(source->sink,
               (struct event){.kind = EVENT_END, .error = source->ready ? NULL : &error});
}

static struct source *open_source(const struct source_kind *kind, struct loop *loop,
                                  const struct source_request *request,
                                  const struct target_list *targets, struct event_sink sink,
                                  struct error *error)
{
    const struct process_label all = {.name = "any"};
    if (kind != &perf_source && (scope_is_open(&request->scope) || request->options.counter)) {
        error_set(error, ERROR_USAGE, "ptrace samples only processes, and only by time");
        return NULL;
    }
    struct stack_run *run =
        stack_run_new(kind == &perf_source ? &by_perf : &by_polling, request, targets, 0);
    struct stack_source *source =
        NEW(struct stack_source, .sink = sink, .options = request->options,
            .process = targets->items.count ? targets->items.items[0].process : all);
    source->base = (struct worker_source){.source = {.kind = kind},
                                          .loop = loop,
                                          .sink = {take, source},
                                          .finish_timeout_ns = FINISH_TIMEOUT_NS,
                                          .give_up = give_up};
    if (start(source, run, START_TIMEOUT_NS, error))
        return &source->base.source;
    free(source);
    return NULL;
}

const struct source_kind perf_source = {
    .name = "perf",
    .fallback = &polling_source,
    .open = open_source,
    .finish = worker_source_finish,
    .close = worker_source_close,
    .pause = worker_source_pause,
};

const struct source_kind polling_source = {
    .name = "ptrace",
    .cost =
        "it stops each running thread for some microseconds at each sample, and sees no time in "
        "the kernel",
    .open = open_source,
    .finish = worker_source_finish,
    .close = worker_source_close,
    .pause = worker_source_pause,
};
