/* scusage: the system calls of a process, counted and timed. */

#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/tables/calls.h"
#include "tools/cli/follow.h"
#include "tools/screens/calls.h"

static struct follow follow = {.request.subject = SUBJECT_CALL_TOTALS};
static struct sort_key order;
static const char *output_path;
static bool batch, json;

static bool parse_order(const char *text, void *value, struct error *error)
{
    return sort_key_parse(&call_schema, text, value, error);
}

static const struct tool_option options[] = {
    {'b', "batch", NULL, option_flag, &batch, "print, even on a terminal"},
    {'s', "interval", "SECONDS", option_duration, &follow.request.interval_ns,
     "refresh this often (1)"},
    {'t', "time", "SECONDS", option_duration, &follow.request.duration_ns, "stop after this long"},
    {'o', "sort", "KEY", parse_order, &order, "sort by a column (count)"},
    {0, "json", NULL, option_flag, &json, "print the totals as JSON"},
    {0, "live", NULL, option_flag, &follow.live, "show the full-screen view, even for a command"},
    {0, "output", "FILE", option_text, &output_path, "write to a file, apart from a command's own"},
    {0, "source", "NAME", option_text, &follow.request.source_name, "how to trace: bpf"},
    {'v', "verbose", NULL, option_flag, &follow.verbose, "say on stderr when tracing has begun"},
    {0},
};

struct printer {
    struct run *run;
    const struct calls_feed *calls;
    bool prints_intervals;
};

static void print_totals(const struct printer *printer, bool final)
{
    const struct calls_feed *calls = printer->calls;
    const struct calls_report report = {&calls->stats, calls->order, calls->feed.elapsed_ns,
                                        session_lost(calls->feed.session), final};
    if (json)
        calls_write_json(&printer->run->out, &report);
    else
        calls_write_text(&printer->run->out, &report, run_width(printer->run));
    run_flush(printer->run);
}

static void print_event(void *context, const struct event *event)
{
    const struct printer *printer = context;
    if (event->kind == EVENT_CAUGHT_UP && printer->prints_intervals)
        print_totals(printer, false);
}

static bool count(struct run *run)
{
    const bool must_print = batch || json || output_path;
    if (follow.live && must_print)
        return fail(&run->error, ERROR_USAGE,
                    "--live excludes -b, --json and --output; choose one");
    /* A command keeps the terminal, and is not interrupted by tables that nobody asked for. */
    const bool prints_intervals = !run->line.command || json || follow.request.interval_ns;
    follow.live |= !must_print && !run->line.command && isatty(STDOUT_FILENO);
    follow.request.interval_ns = follow.request.interval_ns ?: SECOND_NS;
    if (!follow_prepare(run, &follow, output_path, run->line.operand_count, true))
        return false;

    struct calls_feed *calls = calls_feed_new();
    struct printer printer = {run, calls, prints_intervals};
    calls->order = order.column ? order : calls->order;
    follow.printer = (struct event_sink){print_event, &printer};
    const bool succeeded = follow_feed(run, &calls->feed, &follow);
    if (succeeded)
        print_totals(&printer, true);
    feed_release(&calls->feed);
    return succeeded;
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "scusage",
        .synopsis =
            "scusage [OPTION]... PID|NAME...\n       scusage [OPTION]... -- COMMAND [ARG]...",
        .summary = "Count and time the system calls of processes and their new children.",
        .options = options,
        .run = count,
    };
    return tool_main(&tool, argc, argv);
}
