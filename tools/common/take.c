#include "tools/common/take.h"

#include <inttypes.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/record/recorder.h"
#include "tools/common/tool.h"

void take_free(struct take *take)
{
    if (take->scribe)
        scribe_free(take->scribe);
    window_free(&take->window);
    buffer_free(&take->notices);
}

static void begin(struct take *take, struct event_sink sink, int64_t time_ns)
{
    const struct stream_label label = {take->kind->stream_type, take->source, take->targets};
    event_send(sink, (struct event){EVENT_READY, time_ns, .label = &label});
    take->kind->introduce(take, sink);
    take->scribe = scribe_new(take->symbolizer, sink);
    take->count = 0;
}

static void pass_on(void *context, const struct event *event)
{
    struct take *take = context;
    take->count += take->kind->count(event);
    scribe_take(take->scribe, event);
}

static void pass_on_kept(struct take *take)
{
    const struct buffer *notices = &take->notices;
    for (size_t at = 0; at < notices->size; at += strlen(notices->data + at) + 1)
        pass_on(take, &(struct event){EVENT_NOTICE, .text = notices->data + at});
    window_replay(&take->window, (struct event_sink){pass_on, take});
}

static void complete(struct take *take, struct event_sink sink, const struct event *end)
{
    scribe_finish(take->scribe);
    scribe_free(take->scribe);
    take->scribe = NULL;
    event_send(sink, *end);
}

static void write_window(struct take *take, struct event_sink sink)
{
    symbolizer_refresh(take->symbolizer);
    begin(take, sink, take->window.start_ns);
    if (take->window.is_shortened)
        pass_on(take, &(struct event){
                          EVENT_NOTICE,
                          .text = "the window is shorter than asked, to stay within 256 MiB"});
    pass_on_kept(take);
    complete(take, sink, &(struct event){EVENT_END});
}

void take_tell(const struct take *take, const char *verb, const char *path)
{
    run_notice("%s%" PRIu64 " %s%s in %s", verb, take->count, take->kind->noun, plural(take->count),
               path);
}

void take_save(struct take *take, struct loop *loop, const char *path)
{
    AUTO_BUFFER struct buffer numbered = {0};
    struct error error;
    do {
        numbered.size = 0;
        buffer_printf(&numbered, "%s.%u", path, ++take->saves);
    } while (access(buffer_text(&numbered), F_OK) == 0);
    struct recorder *recorder = recorder_open(loop, numbered.data, (struct callback){0}, &error);
    if (recorder)
        write_window(take, recorder_sink(recorder));
    if (recorder && recorder_close(recorder, false, &error))
        take_tell(take, "saved ", numbered.data);
    else
        run_notice("%s", error.text);
}

static void take_into_window(struct take *take, const struct event *event)
{
    enum { MAX_NOTICES_SIZE = 1 << 16 };
    window_take(&take->window, event);
    if (event->kind == EVENT_NOTICE && take->notices.size < MAX_NOTICES_SIZE)
        buffer_add(&take->notices, event->text, strlen(event->text) + 1);
    if (event->kind == EVENT_END && *take->source)
        write_window(take, take->sink);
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
        begin(take, take->sink, event->time_ns);
        pass_on_kept(take);
    } else if (event->kind == EVENT_END) {
        complete(take, take->sink, event);
    } else {
        pass_on(take, event);
        if (event->kind == EVENT_CAUGHT_UP || event->kind == EVENT_JIT_MAP)
            symbolizer_refresh(take->symbolizer);
    }
}
