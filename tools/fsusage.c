/* fsusage: a line for each file call of a process, with its absolute path. */

#include "libcore/report/json.h"
#include "libcore/tables/file_calls.h"
#include "tools/cli/follow.h"
#include "tools/screens/files.h"

enum { FLUSH_SIZE = 32768 };

static struct follow follow = {.request.subject = SUBJECT_FILE_CALLS};
static const char *output_path;
static bool json, wide;

static const struct tool_option options[] = {
    {'w', "wide", NULL, option_flag, &wide, "cut nothing, even on a terminal"},
    {'t', "time", "SECONDS", option_duration, &follow.request.duration_ns, "stop after this long"},
    {0, "json", NULL, option_flag, &json, "print a JSON object for each call"},
    {0, "live", NULL, option_flag, &follow.live, "show the calls in a full-screen view"},
    {0, "output", "FILE", option_text, &output_path, "write to a file, apart from a command's own"},
    {0, "source", "NAME", option_text, &follow.request.source_name, "how to trace: bpf"},
    {'v', "verbose", NULL, option_flag, &follow.verbose, "say on stderr when tracing has begun"},
    {0},
};

struct printer {
    struct run *run;
    struct files_feed *files;
    struct column_list columns;
    struct layout layout;
    size_t width;
};

static void fit_to_terminal(struct printer *printer)
{
    const size_t width = wide ? UNLIMITED_WIDTH : run_width(printer->run);
    if (width == printer->width)
        return;
    printer->width = width;
    layout_free(&printer->layout);
    layout_init(&printer->layout, &printer->columns);
    layout_fit(&printer->layout, width, NULL);
}

static void print_call(struct printer *printer, const struct file_call *call)
{
    struct buffer *out = &printer->run->out;
    if (json) {
        json_open(out, NULL, '{');
        json_members(out, &printer->columns, call);
        json_end_line(out);
    } else {
        layout_write_row(&printer->layout, out, call);
    }
    if (out->size >= FLUSH_SIZE)
        run_flush(printer->run);
}

static void print_event(void *context, const struct event *event)
{
    struct printer *printer = context;
    struct buffer *out = &printer->run->out;
    if (event->kind == EVENT_LOST && json) {
        json_open(out, NULL, '{');
        json_value(out, "lost", value_unsigned(event->count), UNIT_COUNT);
        json_end_line(out);
    } else if (event->kind == EVENT_CALL || event->kind == EVENT_LOST) {
        print_call(printer, &printer->files->latest);
    } else if (event->kind == EVENT_READY || out->size) {
        run_flush(printer->run);
        fit_to_terminal(printer);
    }
}

/* The view goes with the last target, so what it held is printed. */
static void print_log(struct printer *printer)
{
    const struct file_log *log = &printer->files->shown;
    files_feed_catch_up(printer->files);
    fit_to_terminal(printer);
    for (uint64_t number = log->first; number < log->end; number++)
        print_call(printer, log->calls[number % FILE_LOG_SIZE]);
}

static bool trace(struct run *run)
{
    if (follow.live && (json || output_path))
        return fail(&run->error, ERROR_USAGE, "--live prints nothing; drop --json and --output");
    if (!follow_prepare(run, &follow, output_path, run->line.operand_count, true))
        return false;

    struct printer printer = {
        .run = run,
        .files = files_feed_new(follow.live),
        .columns = (json ? schema_json_columns : schema_text_columns)(&file_call_schema),
    };
    follow.printer = (struct event_sink){print_event, &printer};
    const bool succeeded = follow_feed(run, &printer.files->feed, &follow);
    if (succeeded && follow.live && session_targets_exited(printer.files->feed.session))
        print_log(&printer);
    layout_free(&printer.layout);
    feed_release(&printer.files->feed);
    return succeeded;
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "fsusage",
        .synopsis =
            "fsusage [OPTION]... PID|NAME...\n       fsusage [OPTION]... -- COMMAND [ARG]...",
        .summary =
            "Print each file call of processes and their new children, with its absolute path.",
        .options = options,
        .run = trace,
    };
    return tool_main(&tool, argc, argv);
}
