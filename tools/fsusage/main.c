/* fsusage: a line for each file call, with its absolute path. */

#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/instruments/files/report/file_summary.h"
#include "libcore/instruments/syscalls/public.h"
#include "libcore/linux/proc/real_path.h"
#include "libcore/report/json.h"
#include "tools/common/trace.h"
#include "tools/common/tree_options.h"
#include "tools/fsusage/screen.h"

enum { FLUSH_SIZE = 32768 };
#define RESOLVE_TIMEOUT_NS SECOND_NS
/* In the order of the bits of enum call_class. */
#define CLASS_NAMES "filesys pathname network exec diskio"

static struct trace trace = {
    .follow.request = {.stream_type = STREAM_FILE_CALLS, .source = &bpf_source}};
static bool json, wide, summary, native;

static bool parse_classes(const char *text, void *classes, struct error *error)
{
    return option_pick_many(text, "class", CLASS_NAMES, classes, error);
}

static bool parse_path(const char *text, void *filter, struct error *error)
{
    AUTO_FREE char *directory = getcwd(NULL, 0);
    if (!*text || (*text != '/' && !directory))
        return fail(error, ERROR_USAGE, "'%s' leads nowhere; give an absolute path or a glob",
                    text);
    call_filter_add_path(filter, text, directory);
    return true;
}

static bool parse_latency(const char *text, void *value, struct error *error)
{
    return parse_duration(text, SECOND_NS, value) ||
           fail(error, ERROR_USAGE, "'%s' is not a time; give one like 50us, 10ms or 0.5", text);
}

#define FILTER trace.follow.request.filter

static const struct tool_option options[] = {
    {'f', "class", "CLASS", parse_classes, &FILTER.classes,
     "show only filesys, pathname, network, exec or diskio", CLASS_NAMES},
    {0, "failed", NULL, option_flag, &FILTER.failures_only, "show only calls that fail"},
    {0, "slower", "TIME", parse_latency, &FILTER.slower_than_ns,
     "show only calls that take TIME or longer"},
    {0, "path", "PATTERN", parse_path, &FILTER, "show only paths that match a prefix or a glob"},
    {0, "stacks", NULL, option_flag, &trace.follow.request.stacks, "add the stack of each call"},
    NATIVE_OPTION(native),
    {0, "summary", NULL, option_flag, &summary, "print totals at the end, in place of the lines"},
    {'w', "wide", NULL, option_flag, &wide, "do not shorten lines to fit the terminal"},
    {0, "json", NULL, option_flag, &json, "print a JSON object for each call"},
    {0, "live", NULL, option_flag, &trace.follow.live,
     "show the calls and totals in a full-screen view"},
    TRACE_OPTIONS(trace),
    {0},
};

struct printer {
    struct run *run;
    struct files_pipeline *files;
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

/* Where nothing is cut, the stack stays on the call's line, so that grep keeps them together. */
static void print_row(struct printer *printer, const struct file_row *row)
{
    struct buffer *out = &printer->run->out;
    const size_t width = printer->width;
    layout_write_row(&printer->layout, out, row);
    if (!*row->stack)
        return;
    out->size--;
    file_row_write_stack(out, row, width == UNLIMITED_WIDTH ? " <- " : "\n    ",
                         width == UNLIMITED_WIDTH ? width : width - MIN(width, 4U));
    buffer_add_char(out, '\n');
}

static void print_event(void *context, const struct event *event)
{
    struct printer *printer = context;
    struct buffer *out = &printer->run->out;
    const bool is_line = event->kind == EVENT_CALL || event->kind == EVENT_LOST;
    if (event->kind == EVENT_LOST && json) {
        json_open(out, NULL, '{');
        json_value(out, "lost", value_unsigned(event->count));
        json_end_line(out);
    } else if (is_line && json) {
        file_row_write_json(out, &printer->columns,
                            &(struct file_row){.call = event->call, .shows_interpreter = native},
                            trace.follow.request.stacks);
    } else if (is_line) {
        const struct file_row row = files_pipeline_row(printer->files, event);
        print_row(printer, &row);
    }
    if (is_line ? out->size >= FLUSH_SIZE : event->kind == EVENT_READY || out->size) {
        run_flush(printer->run);
        fit_to_terminal(printer);
    }
}

/* The view goes with the last target, so what it held is printed. */
static void print_log(struct printer *printer)
{
    const struct file_log *log = &printer->files->shown;
    files_pipeline_catch_up(printer->files);
    for (uint64_t number = log->first; number < log->end; number++)
        print_row(printer, log->rows[number % FILE_LOG_SIZE]);
}

static void warn_of_merged_rows(const struct file_totals *totals)
{
    uint64_t merged = 0;
    for (size_t i = 0; i < FILE_GROUPINGS; i++)
        merged += totals->groups[i].others.calls;
    if (merged)
        run_notice("beyond %d rows the least busy went into (others), so a row that came again may "
                   "count too few; narrow it with --path",
                   MAX_FILE_TOTALS);
}

static void print_ending(struct printer *printer)
{
    const struct files_pipeline *files = printer->files;
    const uint64_t lost = files->pipeline.session->lost;
    fit_to_terminal(printer);
    if (summary)
        warn_of_merged_rows(&files->totals);
    if (summary && json)
        file_summary_write_json(&printer->run->out, &files->totals, lost);
    else if (summary)
        file_summary_write_text(&printer->run->out, &files->totals, lost, printer->width);
    else if (trace.follow.live && session_targets_exited(files->pipeline.session))
        print_log(printer);
}

/* A call on a descriptor has its file's real path. That is looked up here, so not for a replay. */
static void add_real_paths(struct call_filter *filter)
{
    for (size_t i = 0, count = filter->paths.count; i < count; i++) {
        const char *pattern = filter->paths.items[i];
        AUTO_BUFFER struct buffer real = {0};
        if (*pattern != '/')
            continue;
        if (!real_path_find(pattern, RESOLVE_TIMEOUT_NS, &real))
            run_notice("%s does not answer, so links in it are not followed", pattern);
        else if (strcmp(buffer_text(&real), pattern) != 0)
            call_filter_add_path(filter, buffer_text(&real), "/");
    }
}

static bool follow_files(struct run *run)
{
    struct follow *follow = &trace.follow;
    if (follow->live && (json || trace.output_path))
        return fail(&run->error, ERROR_USAGE, "--live prints nothing; drop --json and --output");
    if (trace_is_silent(&trace) && (json || summary))
        return fail(&run->error, ERROR_USAGE, "stdout cannot take both; record to a file");
    if (!follow->request.replay_path)
        add_real_paths(&FILTER);
    if (!trace_prepare(run, &trace))
        return false;

    struct printer printer = {
        .run = run,
        .files = files_pipeline_new(follow->live ? KEEP_LOG | KEEP_TOTALS
                                    : summary    ? KEEP_TOTALS
                                                 : 0),
        .columns = (json ? schema_json_columns : schema_text_columns)(&file_call_schema),
    };
    printer.files->opens_on_totals = summary;
    printer.files->shows_interpreter = native;
    fit_to_terminal(&printer);
    if (!summary && !trace_is_silent(&trace))
        follow->printer = (struct event_sink){print_event, &printer};
    const bool succeeded = follow_pipeline(run, &printer.files->pipeline, follow);
    if (follow->has_begun)
        print_ending(&printer);
    if (follow->has_begun && !succeeded)
        run_flush(run);
    layout_free(&printer.layout);
    pipeline_release(&printer.files->pipeline);
    return succeeded;
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "fsusage",
        .synopsis = "fsusage [OPTION]... [PID|NAME]...\n"
                    "       fsusage [OPTION]... -- COMMAND [ARG]...",
        .summary =
            "Print each file call, with its absolute path: of processes and their children,\n"
            "or of the whole system.",
        .options = options,
        .has_many_targets = true,
        .run = follow_files,
    };
    return tool_main(&tool, argc, argv);
}
