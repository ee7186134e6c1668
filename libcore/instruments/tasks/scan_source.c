#include "libcore/instruments/tasks/scan_source.h"

#include <assert.h>

#include "libcore/base/clock.h"

#define FIRST_INTERVAL_NS (250 * MILLISECOND_NS)

struct scan_source {
    struct source source;
    struct loop *loop;
    struct scan_source_options options;
    struct event_sink sink;
    struct job *scanner;
    struct watch *timer;
    int64_t due_ns; /* of the next refresh; 0 until the machine is primed */
    bool is_ready, is_busy, wants_touch_up;
};

static struct scan_source *of(struct source *source)
{
    assert(source->kind == &scan_source);
    return CONTAINER_OF(source, struct scan_source, source);
}

static void ask(struct scan_source *source, enum scan_kind kind)
{
    source->is_busy = true;
    source->wants_touch_up = kind == SCAN_FIRST_FRAME;
    source->options.request->kind = kind;
    source->options.request->priming = source->due_ns == 0;
    job_ask(source->scanner, source->options.request, sizeof(struct scan_request));
}

/* One scan at a time. One that ran late is followed by a whole interval, not by a rush. */
static void schedule(void *context)
{
    struct scan_source *source = context;
    const int64_t now_ns = clock_now_ns(), interval_ns = source->options.request->interval_ns;
    loop_cancel(&source->timer);
    if (source->is_busy)
        return;
    /* A printer asks for a touch-up only to complete the refresh that it has yet to print. */
    if (source->due_ns && now_ns >= source->due_ns &&
        (source->options.is_for_view || !source->wants_touch_up)) {
        const bool is_late = now_ns - source->due_ns > interval_ns / 4;
        source->due_ns = (is_late ? now_ns : source->due_ns) + interval_ns;
        ask(source, SCAN_REFRESH);
    } else if (source->wants_touch_up) {
        ask(source, SCAN_TOUCH_UP);
    } else {
        source->due_ns = source->due_ns ?: now_ns + FIRST_INTERVAL_NS;
        source->timer = loop_timer(source->loop, source->due_ns - now_ns, 0,
                                   (struct callback){schedule, source});
    }
}

static void receive(void *owner, void *result)
{
    struct scan_source *source = owner;
    const struct buffer *bytes = result;
    if (!source->is_ready)
        event_send(source->sink, (struct event){.kind = EVENT_READY});
    source->is_ready = true;
    event_send(source->sink,
               (struct event){.kind = EVENT_SNAPSHOT, .snapshot = {bytes->data, bytes->size}});
    scan_result_free(result);
    source->is_busy = false;
    schedule(source);
}

static struct source *open_source(const struct source_kind *kind, struct loop *loop,
                                  const struct source_request *request,
                                  UNUSED const struct target_list *targets, struct event_sink sink,
                                  UNUSED struct error *error)
{
    const struct scan_source_options *options = request->scan;
    struct scan_source *source = NEW(struct scan_source, .source.kind = kind, .loop = loop,
                                     .options = *options, .sink = sink);
    source->scanner = scanner_start(loop, options->pids, options->user, receive, source);
    ask(source, options->is_for_view ? SCAN_FIRST_FRAME : SCAN_REFRESH);
    return &source->source;
}

static void close_source(struct source *source)
{
    loop_cancel(&of(source)->timer);
    job_stop(of(source)->scanner);
    free(of(source));
}

const struct source_kind scan_source = {
    .name = "proc",
    .open = open_source,
    .close = close_source,
};

void scan_source_touch_up(struct source *source)
{
    of(source)->wants_touch_up = true;
    schedule(of(source));
}

void scan_source_postpone(struct source *source, int64_t delay_ns)
{
    if (of(source)->due_ns)
        of(source)->due_ns += delay_ns;
}
