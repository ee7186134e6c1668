/*
 * System calls from BPF. It runs on the loop's thread, since nothing here waits for the target.
 * While that thread is held up, by a slow pipe say, the kernel drops calls and counts them.
 */

#include "libcore/base/clock.h"
#include "libcore/collect/bpf/tracer.h"
#include "libcore/source/source.h"

#define DRAIN_PERIOD_NS (20 * MILLISECOND_NS)

struct bpf_source {
    struct source source;
    struct loop *loop;
    struct event_sink sink;
    struct bpf_tracer *tracer;
    struct watch *timer;
    int64_t period_ns;
    bool count_only, ready, finishing;
};

static void look(void *context);

static void look_again(struct bpf_source *source, int64_t delay_ns)
{
    loop_cancel(&source->timer);
    source->timer =
        loop_timer(source->loop, delay_ns, source->period_ns, (struct callback){look, source});
}

static void send_mark(const struct bpf_source *source, enum event_kind kind)
{
    event_send(source->sink,
               (struct event){.kind = kind, .time_ns = clock_read_ns(CLOCK_REALTIME)});
}

static void look(void *context)
{
    struct bpf_source *source = context;
    if (!source->ready) {
        source->ready = true;
        send_mark(source, EVENT_READY);
        if (!source->finishing)
            return;
    }
    if (source->count_only) {
        bpf_tracer_census(source->tracer, source->sink);
    } else if (!bpf_tracer_drain(source->tracer, source->sink)) {
        look_again(source, 0);
        return;
    }
    if (source->finishing)
        loop_cancel(&source->timer);
    send_mark(source, source->finishing ? EVENT_END : EVENT_CAUGHT_UP);
}

static struct source *open_source(struct loop *loop, const struct source_request *request,
                                  const struct target_list *targets, struct event_sink sink,
                                  struct error *error)
{
    const bool count_only = request->subject == SUBJECT_CALL_TOTALS;
    struct bpf_tracer *tracer = bpf_tracer_open(targets, count_only, error);
    if (!tracer)
        return NULL;
    struct bpf_source *source = NEW(
        struct bpf_source, .source.kind = &bpf_source, .loop = loop, .sink = sink, .tracer = tracer,
        .count_only = count_only, .period_ns = count_only ? request->interval_ns : DRAIN_PERIOD_NS);
    look_again(source, 0);
    return &source->source;
}

static void finish_source(struct source *base)
{
    struct bpf_source *source = CONTAINER_OF(base, struct bpf_source, source);
    source->finishing = true;
    bpf_tracer_detach(source->tracer);
    look_again(source, 0);
}

static void close_source(struct source *base)
{
    struct bpf_source *source = CONTAINER_OF(base, struct bpf_source, source);
    loop_cancel(&source->timer);
    bpf_tracer_close(source->tracer);
    free(source);
}

const struct source_kind bpf_source = {
    .name = "bpf",
    .subjects = SUBJECT_FILE_CALLS | SUBJECT_CALL_TOTALS,
    .open = open_source,
    .finish = finish_source,
    .close = close_source,
};
