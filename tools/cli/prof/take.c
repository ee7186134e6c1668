#include "tools/cli/prof/take.h"

#include <sys/utsname.h>

#include "libcore/base/text.h"

void take_free(struct take *take)
{
    if (take->scribe)
        scribe_free(take->scribe);
    window_free(&take->window);
    buffer_free(&take->notices);
}

uint64_t take_count(const struct take *take, const struct event *event)
{
    return event->kind != EVENT_SAMPLE     ? 0
           : take->request->wishes.counter ? 1
                                           : event->sample.weight;
}

static void begin(struct take *take, struct recorder *recorder, int64_t time_ns)
{
    const struct stack_wishes *wishes = &take->request->wishes;
    const struct event_sink sink = recorder_sink(recorder);
    struct utsname system = {0};
    uname(&system);
    const struct stream_label label = {SUBJECT_TIMED_SAMPLES, take->source, take->targets};
    const struct sampling_setup setup = {
        .event = (wishes->counter ?: counters)->name,
        .unit_ns = wishes->counter ? 0 : take->request->interval_ns,
        .unit_bytes = wishes->counter ? (int64_t)counter_bytes(wishes->counter) : 0,
        .has_all_states = !wishes->on_cpu,
        .is_by_ticks = !wishes->on_cpu || strcmp(take->source, perf_source.name) != 0,
        .kernel = system.release,
    };
    event_send(sink, (struct event){EVENT_READY, time_ns, .label = &label});
    event_send(sink, (struct event){EVENT_SETUP, .setup = &setup});
    take->scribe = scribe_new(take->symbolizer, sink);
    take->samples = 0;
}

static void pass_on(void *context, const struct event *event)
{
    struct take *take = context;
    take->samples += take_count(take, event);
    scribe_take(take->scribe, event);
}

static void pass_on_kept(struct take *take)
{
    const struct buffer *notices = &take->notices;
    for (size_t at = 0; at < notices->size; at += strlen(notices->data + at) + 1)
        pass_on(take, &(struct event){EVENT_NOTICE, .text = notices->data + at});
    window_replay(&take->window, (struct event_sink){pass_on, take});
}

static void complete(struct take *take, struct recorder *recorder, const struct event *end)
{
    scribe_finish(take->scribe);
    scribe_free(take->scribe);
    take->scribe = NULL;
    event_send(recorder_sink(recorder), *end);
}

void take_save(struct take *take, struct recorder *recorder)
{
    symbolizer_refresh(take->symbolizer);
    begin(take, recorder, take->window.start_ns);
    if (take->window.is_shortened)
        pass_on(take, &(struct event){
                          EVENT_NOTICE,
                          .text = "the window is shorter than asked, to stay within 256 MiB"});
    pass_on_kept(take);
    complete(take, recorder, &(struct event){EVENT_END});
}

static void take_into_window(struct take *take, const struct event *event)
{
    enum { MAX_NOTICES_SIZE = 1 << 16 };
    window_take(&take->window, event);
    if (event->kind == EVENT_NOTICE && take->notices.size < MAX_NOTICES_SIZE)
        buffer_add(&take->notices, event->text, strlen(event->text) + 1);
    if (event->kind == EVENT_END && *take->source)
        take_save(take, take->recorder);
}

void take_event(struct take *take, const struct event *event)
{
    symbolizer_take(take->symbolizer, event);
    if (event->kind == EVENT_READY) {
        text_copy(take->source, sizeof take->source, event->label->source);
        text_copy(take->targets, sizeof take->targets, event->label->targets);
    }
    /* What comes before the source is ready waits in the window, whatever its span. */
    if (take->window.span_ns || (!take->scribe && event->kind != EVENT_READY)) {
        take_into_window(take, event);
    } else if (event->kind == EVENT_READY) {
        begin(take, take->recorder, event->time_ns);
        pass_on_kept(take);
    } else if (event->kind == EVENT_END) {
        complete(take, take->recorder, event);
    } else {
        pass_on(take, event);
        if (event->kind == EVENT_CAUGHT_UP || event->kind == EVENT_JIT_MAP)
            symbolizer_refresh(take->symbolizer);
    }
}
