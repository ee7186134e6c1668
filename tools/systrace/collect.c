#include "tools/systrace/collect.h"

#include <signal.h>

#include "libcore/base/input_file.h"
#include "libcore/instruments/sched/model/code_names.h"
#include "libcore/record/recorder.h"
#include "tools/common/recording_writer.h"

enum { MAX_NAMES_MIB = 4 };

struct collector {
    struct collect_options *options;
    struct trace_index *trace;
    struct recording_writer writer;
    struct buffer name_bytes;
    struct trace_block names;
    bool is_full;
};

static bool read_names(struct collector *collector)
{
    const char *path = collector->options->names_path;
    struct error *error = &collector->writer.run->error, reason;
    AUTO_BUFFER struct buffer text = {0};
    return !path || (input_file_read(path, MAX_NAMES_MIB, &text, error) &&
                     (code_names_parse(&text, &collector->name_bytes, &collector->names, &reason) ||
                      fail(error, ERROR_FAILED, "%s: %s; give lines like \"7 request\"", path,
                           reason.text)));
}

static uint64_t count_records(const struct event *event)
{
    return event->kind == EVENT_TRACE_RECORDS ? event->trace_records.count : 0;
}

/* These go first, since a code keeps its first name. They do not count as events. */
static void send_names(const struct recording_writer *writer, struct event_sink sink)
{
    struct trace_block names = CONTAINER_OF(writer, struct collector, writer)->names;
    names.count = 0;
    if (names.size)
        event_send(sink, (struct event){EVENT_TRACE_RECORDS, .trace_records = names});
}

static void keep(void *context, const struct event *event)
{
    const struct collector *collector = context;
    if (collector->writer.recorder)
        event_send(recorder_sink(collector->writer.recorder), *event);
    if (collector->trace)
        trace_index_take(collector->trace, event);
}

static void take_live(void *context, const struct event *event)
{
    static const struct event full = {
        EVENT_NOTICE, .text = "a trace holds at most 32,000,000 events, so this one ends early; "
                              "use --window, or --omit"};
    struct collector *collector = context;
    const struct collect_options *options = collector->options;
    if (collector->is_full && (event->kind == EVENT_TRACE_RECORDS || event->kind == EVENT_SAMPLE))
        return;
    recording_writer_event(&collector->writer, event);
    if (event->kind == EVENT_TRACE_RECORDS && !options->window_ns &&
        collector->writer.count >= MAX_TRACE_INDEX_RECORDS) {
        collector->is_full = true;
        recording_writer_event(&collector->writer, &full);
        run_notice("%s", full.text);
        pipeline_finish(&collector->writer.pipeline);
    }
}

static bool run_trace(struct collector *collector)
{
    struct recording_writer *writer = &collector->writer;
    struct collect_options *options = collector->options;
    if (!open_scope(writer->run, &options->follow, NULL, output_beside(writer->path)))
        return false;
    writer->window.span_ns = options->window_ns;
    options->follow.request.sched.has_rounds = options->window_ns;
    options->follow.printer = (struct event_sink){take_live, collector};
    struct watch *watch = loop_on_signal(writer->run->loop, SIGUSR2,
                                         (struct callback){recording_writer_ask_for_save, writer});
    const bool succeeded = recording_writer_run(writer, &options->follow, &options->search);
    loop_cancel(&watch);
    return succeeded;
}

static void take_replayed(void *context, const struct event *event)
{
    struct collector *collector = context;
    keep(collector, event);
    if (collector->trace->problem && !collector->is_full) {
        collector->is_full = true;
        pipeline_finish(&collector->writer.pipeline);
    }
}

static bool replay(struct collector *collector)
{
    struct follow *follow = &collector->options->follow;
    send_names(&collector->writer, collector->writer.sink);
    follow->printer = (struct event_sink){take_replayed, collector};
    return follow_scope(collector->writer.run, &collector->writer.pipeline, follow);
}

bool collect_trace(struct run *run, struct collect_options *options, struct trace_index *trace)
{
    static const struct recording_writer_kind kind = {.stream_type = STREAM_TRACE,
                                                      .name = "trace",
                                                      .save_event = EVENT_TICKS,
                                                      .noun = "event",
                                                      .count = count_records,
                                                      .introduce = send_names};
    struct collector collector = {
        .options = options,
        .trace = trace,
        .writer = {&kind, .run = run, .path = options->record_path, .sink = {keep, &collector}}};
    const bool succeeded = read_names(&collector) &&
                           (options->follow.request.replay_path ? replay : run_trace)(&collector);
    buffer_free(&collector.name_bytes);
    return succeeded;
}
