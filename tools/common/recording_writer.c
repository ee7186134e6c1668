#include "tools/common/recording_writer.h"

#include <inttypes.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/record/recorder.h"

static void begin(struct recording_writer *writer, struct event_sink sink, int64_t time_ns)
{
    const struct stream_label label = {.stream_type = writer->kind->stream_type,
                                       .source = writer->pipeline.session->source_name,
                                       .targets = writer->pipeline.session->targets_text};
    event_send(sink, (struct event){.kind = EVENT_READY, .time_ns = time_ns, .label = label});
    writer->kind->introduce(writer, sink);
    writer->interner = stack_interner_new(writer->symbolizer, sink);
    writer->count = 0;
}

static void pass_on(void *context, const struct event *event)
{
    struct recording_writer *writer = context;
    writer->count += writer->kind->count(event);
    stack_interner_take(writer->interner, event);
}

static void pass_on_kept(struct recording_writer *writer)
{
    event_batch_send(&writer->notices, (struct event_sink){pass_on, writer});
    window_replay(&writer->window, (struct event_sink){pass_on, writer});
}

static void complete(struct recording_writer *writer, struct event_sink sink,
                     const struct event *end)
{
    stack_interner_finish(writer->interner);
    stack_interner_free(writer->interner);
    writer->interner = NULL;
    event_send(sink, *end);
}

static void write_window(struct recording_writer *writer, struct event_sink sink)
{
    symbolizer_refresh(writer->symbolizer);
    begin(writer, sink, writer->window.start_ns);
    if (writer->window.is_shortened)
        pass_on(writer, &(struct event){
                            .kind = EVENT_NOTICE,
                            .text = "the window is shorter than asked, to stay within 256 MiB"});
    pass_on_kept(writer);
    complete(writer, sink, &(struct event){.kind = EVENT_END});
}

static void tell(const struct recording_writer *writer, const char *verb, const char *path)
{
    run_notice("%s%" PRIu64 " %s%s in %s", verb, writer->count, writer->kind->noun,
               plural(writer->count), path);
}

static void save(struct recording_writer *writer)
{
    AUTO_BUFFER struct buffer numbered = {0};
    struct error error;
    writer->wants_save = false;
    while (access(buffer_format(&numbered, "%s.%u", writer->path, ++writer->saves), F_OK) == 0)
        continue;
    struct recorder *recorder =
        recorder_open(writer->run->loop, numbered.data, (struct callback){0}, &error);
    if (recorder)
        write_window(writer, recorder_sink(recorder));
    if (recorder && recorder_close(recorder, false, &error))
        tell(writer, "saved ", numbered.data);
    else
        run_notice("%s", error.text);
}

static void take_into_window(struct recording_writer *writer, const struct event *event)
{
    enum { MAX_NOTICES_SIZE = 1 << 16 };
    window_take(&writer->window, event);
    if (event->kind == EVENT_NOTICE && writer->notices.store.size < MAX_NOTICES_SIZE)
        event_batch_add(&writer->notices,
                        &(struct event){.kind = EVENT_NOTICE, .text = event->text});
    if (event->kind == EVENT_END && writer->pipeline.session->ready)
        write_window(writer, writer->sink);
    if (event->kind == writer->kind->save_event && writer->wants_save)
        save(writer);
}

void recording_writer_event(struct recording_writer *writer, const struct event *event)
{
    symbolizer_take(writer->symbolizer, event);
    /* What comes before the source is ready waits in the window, whatever its span. */
    if (writer->window.span_ns || (!writer->interner && event->kind != EVENT_READY)) {
        take_into_window(writer, event);
    } else if (event->kind == EVENT_READY) {
        begin(writer, writer->sink, event->time_ns);
        pass_on_kept(writer);
    } else if (event->kind == EVENT_END) {
        complete(writer, writer->sink, event);
    } else {
        pass_on(writer, event);
        if (event->kind == EVENT_CAUGHT_UP || event->kind == EVENT_JIT_MAP)
            symbolizer_refresh(writer->symbolizer);
    }
}

void recording_writer_ask_for_save(void *context)
{
    struct recording_writer *writer = context;
    if (!writer->window.span_ns)
        run_notice("there is nothing to save without --window; Ctrl-C or SIGTERM ends the %s",
                   writer->kind->name);
    else if (writer->path && !path_is_dash(writer->path))
        writer->wants_save = true;
    else
        pipeline_finish(&writer->pipeline);
}

bool recording_writer_run(struct recording_writer *writer, struct follow *follow,
                          const struct debug_search *search)
{
    struct run *run = writer->run;
    const struct callback finish = {pipeline_finish, &writer->pipeline};
    if (writer->path &&
        !(writer->recorder = recorder_open(run->loop, writer->path, finish, &run->error)))
        return false;
    if (!writer->sink.take)
        writer->sink = recorder_sink(writer->recorder);
    writer->symbolizer = symbolizer_new(search);
    bool succeeded = follow_scope(run, &writer->pipeline, follow);
    if (writer->path)
        succeeded &=
            recorder_close(writer->recorder, false, succeeded ? &run->error : &(struct error){0});
    if (succeeded && writer->path && !path_is_dash(writer->path))
        tell(writer, "", writer->path);
    if (writer->interner)
        stack_interner_free(writer->interner);
    window_free(&writer->window);
    event_batch_free(&writer->notices);
    symbolizer_free(writer->symbolizer);
    return succeeded;
}
