/* A recording of events as a source. It is read as fast as it is taken. */

#include "libcore/record/event_records.h"
#include "libcore/session/replay.h"
#include "libcore/session/source.h"

struct replay_source {
    struct source source;
    struct loop *loop;
    const struct source_request *request;
    struct event_sink sink;
    struct replay *replay;
    struct event_reader reader;
    struct watch *ending;
    struct error failure; /* of the run that was recorded, or our own */
    bool is_ready;
};

static void send_end(void *context)
{
    struct replay_source *source = context;
    replay_close(source->replay);
    source->replay = NULL;
    event_send(
        source->sink,
        (struct event){.kind = EVENT_END, .error = source->failure.kind ? &source->failure : NULL});
}

static void end_soon(struct replay_source *source)
{
    if (!source->ending)
        source->ending = loop_timer(source->loop, 0, 0, (struct callback){send_end, source});
}

static void refuse(struct replay_source *source, uint64_t stream_type)
{
    replay_refuse(source->request->replay_path, stream_type, &source->failure);
    end_soon(source);
}

static void take_event(void *context, const struct event *event)
{
    struct replay_source *source = context;
    if (event->kind == EVENT_READY && event->label->stream_type != source->request->stream_type) {
        refuse(source, event->label->stream_type);
    } else if (event->kind == EVENT_END) {
        if (event->error)
            error_set(&source->failure, ERROR_FAILED, "the run that was recorded failed: %s",
                      event->error->text);
    } else if (source->is_ready != (event->kind == EVENT_READY) &&
               (event->kind != EVENT_CALL ||
                call_filter_passes(&source->request->filter, event->call))) {
        source->is_ready = true;
        source->sink.take(source->sink.context, event);
    }
}

static bool take_record(void *context, const struct record *record)
{
    struct replay_source *source = context;
    if (record->kind == RECORD_SNAPSHOT && !source->is_ready)
        refuse(source, 0);
    return source->ending ||
           event_read(&source->reader, record, (struct event_sink){take_event, source});
}

static void take_end(void *context, const struct error *error)
{
    struct replay_source *source = context;
    if (error->kind == ERROR_GONE && !source->ending)
        event_send(source->sink, (struct event){.kind = EVENT_NOTICE, .text = error->text});
    else if (error->kind && !source->ending)
        source->failure = *error;
    end_soon(source);
}

static struct source *open_source(const struct source_kind *kind, struct loop *loop,
                                  const struct source_request *request,
                                  UNUSED const struct target_list *targets, struct event_sink sink,
                                  struct error *error)
{
    struct replay_source *source = NEW(struct replay_source, {kind}, loop, request, sink);
    source->replay = replay_open(loop, request->replay_path,
                                 (struct replay_listener){take_record, take_end, source}, error);
    if (source->replay)
        return &source->source;
    free(source);
    return NULL;
}

static void finish_source(struct source *base)
{
    end_soon(CONTAINER_OF(base, struct replay_source, source));
}

static void close_source(struct source *base)
{
    struct replay_source *source = CONTAINER_OF(base, struct replay_source, source);
    loop_cancel(&source->ending);
    replay_close(source->replay);
    event_reader_free(&source->reader);
    free(source);
}

const struct source_kind replay_source = {
    .name = "replay",
    .open = open_source,
    .finish = finish_source,
    .close = close_source,
};
