#include "tools/systrace/gather.h"

#include <signal.h>

#include "libcore/base/input_file.h"
#include "libcore/instruments/sched/model/code_names.h"
#include "libcore/record/recorder.h"
#include "tools/common/recording_writer.h"

enum { MAX_NAMES_MIB = 4 };

struct gatherer {
    struct run *run;
    struct gathering *gathering;
    struct trace_index *trace;
    struct recorder *recorder;
    struct pipeline pipeline;
    struct recording_writer writer;
    struct buffer name_bytes;
    struct trace_block names;
    bool wants_save, is_full;
};

static bool read_names(struct gatherer *gatherer)
{
    const char *path = gatherer->gathering->names_path;
    struct error *error = &gatherer->run->error, reason;
    AUTO_BUFFER struct buffer text = {0};
    return !path || (input_file_read(path, MAX_NAMES_MIB, &text, error) &&
                     (code_names_parse(&text, &gatherer->name_bytes, &gatherer->names, &reason) ||
                      fail(error, ERROR_FAILED, "%s: %s; give lines like \"7 request\"", path,
                           reason.text)));
}

static uint64_t count_records(const struct event *event)
{
    return event->kind == EVENT_TRACE_RECORDS ? event->trace_records.count : 0;
}

/* Names are no events, and the first that a code gets is the one that counts. */
static void send_names(const struct recording_writer *writer, struct event_sink sink)
{
    struct trace_block names = CONTAINER_OF(writer, struct gatherer, writer)->names;
    names.count = 0;
    if (names.size)
        event_send(sink, (struct event){EVENT_TRACE_RECORDS, .trace_records = names});
}

static void keep(void *context, const struct event *event)
{
    const struct gatherer *gatherer = context;
    if (gatherer->recorder)
        event_send(recorder_sink(gatherer->recorder), *event);
    if (gatherer->trace)
        trace_index_take(gatherer->trace, event);
}

static void finish(void *context)
{
    const struct gatherer *gatherer = context;
    session_finish(gatherer->pipeline.session);
}

/* It waits for the events that are on their way. */
static void ask_for_save(void *context)
{
    struct gatherer *gatherer = context;
    const struct gathering *gathering = gatherer->gathering;
    if (!gathering->window_ns)
        run_notice("there is nothing to save without --window; Ctrl-C or SIGTERM ends the trace");
    else if (gathering->record_path && !gathering_takes_stdout(gathering))
        gatherer->wants_save = true;
    else
        finish(gatherer);
}

static void take_live(void *context, const struct event *event)
{
    static const struct event full = {
        EVENT_NOTICE, .text = "a trace holds at most 32,000,000 events, so this one ends early; "
                              "use --window, or --omit"};
    struct gatherer *gatherer = context;
    const struct gathering *gathering = gatherer->gathering;
    if (gatherer->is_full && (event->kind == EVENT_TRACE_RECORDS || event->kind == EVENT_SAMPLE))
        return;
    recording_writer_event(&gatherer->writer, event);
    if (event->kind == EVENT_TRACE_RECORDS && !gathering->window_ns &&
        gatherer->writer.count >= MAX_TRACE_INDEX_RECORDS) {
        gatherer->is_full = true;
        recording_writer_event(&gatherer->writer, &full);
        run_notice("%s", full.text);
        finish(gatherer);
    }
    if (event->kind == EVENT_TICKS && gatherer->wants_save) {
        gatherer->wants_save = false;
        recording_writer_save(&gatherer->writer, gatherer->run->loop, gathering->record_path);
    }
}

static bool run_trace(struct gatherer *gatherer)
{
    struct run *run = gatherer->run;
    struct gathering *gathering = gatherer->gathering;
    const char *path = gathering->record_path;
    if (!open_scope(run, &gathering->follow, NULL, output_beside(path)) ||
        (path && !(gatherer->recorder = recorder_open(
                       run->loop, path, (struct callback){finish, gatherer}, &run->error))))
        return false;
    gatherer->writer.symbolizer = symbolizer_new(&gathering->search);
    gatherer->writer.window.span_ns = gathering->window_ns;
    gathering->follow.request.sched.is_sliced = gathering->window_ns;
    gathering->follow.printer = (struct event_sink){take_live, gatherer};
    struct watch *watch =
        loop_on_signal(run->loop, SIGUSR2, (struct callback){ask_for_save, gatherer});
    bool succeeded = follow_scope(run, &gatherer->pipeline, &gathering->follow);
    loop_cancel(&watch);
    if (path)
        succeeded &=
            recorder_close(gatherer->recorder, false, succeeded ? &run->error : &(struct error){0});
    if (succeeded && path && !gathering_takes_stdout(gathering))
        recording_writer_tell(&gatherer->writer, "", path);
    recording_writer_free(&gatherer->writer);
    symbolizer_free(gatherer->writer.symbolizer);
    return succeeded;
}

static void take_replayed(void *context, const struct event *event)
{
    struct gatherer *gatherer = context;
    keep(gatherer, event);
    if (gatherer->trace->fault && !gatherer->is_full) {
        gatherer->is_full = true;
        finish(gatherer);
    }
}

static bool replay(struct gatherer *gatherer)
{
    struct follow *follow = &gatherer->gathering->follow;
    send_names(&gatherer->writer, gatherer->writer.sink);
    follow->printer = (struct event_sink){take_replayed, gatherer};
    return follow_scope(gatherer->run, &gatherer->pipeline, follow);
}

bool gather(struct run *run, struct gathering *gathering, struct trace_index *trace)
{
    static const struct recording_writer_kind kind = {.stream_type = STREAM_TRACE,
                                                      .noun = "event",
                                                      .count = count_records,
                                                      .introduce = send_names};
    struct gatherer gatherer = {.run = run,
                                .gathering = gathering,
                                .trace = trace,
                                .writer = {&kind, .sink = {keep, &gatherer}}};
    const bool succeeded = read_names(&gatherer) &&
                           (gathering->follow.request.replay_path ? replay : run_trace)(&gatherer);
    targets_close(&gathering->follow.targets);
    buffer_free(&gatherer.name_bytes);
    return succeeded;
}
