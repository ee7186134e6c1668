/* scusage: system calls, counted and timed. */

#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/instruments/syscalls/public.h"
#include "tools/common/trace.h"
#include "tools/scusage/screen.h"

static struct trace trace = {
    .follow.request = {.stream_type = STREAM_CALL_TOTALS, .source = &bpf_source}};
static struct calls_style style;
static bool batch, scrolls, json;

static bool parse_order(const char *text, void *value, struct error *error)
{
    return sort_key_parse(&call_schema, text, value, error);
}

static const struct tool_option options[] = {
    {'b', "batch", NULL, option_flag, &batch, "print plain text instead of the full-screen view"},
    {'l', "scroll", NULL, option_flag, &scrolls, "print each interval's calls instead of totals"},
    {'s', "interval", "SECONDS", option_duration, &trace.follow.request.interval_ns,
     "time between refreshes (default 1)"},
    {'o', "sort", "KEY", parse_order, &style.order,
     "sort by column KEY, such as time (default count)", .columns = &call_schema},
    {0, "hide-idle", NULL, option_flag, &style.hides_idle,
     "leave out idle threads and their waits"},
    {0, "json", NULL, option_flag, &json, "print the totals as JSON"},
    {0, "live", NULL, option_flag, &trace.follow.live,
     "show the full-screen view, even for a command"},
    TRACE_OPTIONS(trace),
    {0},
};

struct printer {
    struct run *run;
    const struct calls_pipeline *calls;
    bool has_new_totals;
};

static void print_totals(const struct printer *printer, bool final)
{
    const struct calls_pipeline *calls = printer->calls;
    const struct calls_report report = {.stats = &calls->stats,
                                        .style = calls->style,
                                        .lost = calls_pipeline_lost(calls),
                                        .final = final,
                                        .recent_only = scrolls && !final};
    if (json)
        calls_write_json(&printer->run->out, &report);
    else
        calls_write_text(&printer->run->out, &report, run_width(printer->run));
    run_flush(printer->run);
}

/* Totals are printed at EVENT_CAUGHT_UP. None follows the last set, which count() prints. */
static void print_event(void *context, const struct event *event)
{
    struct printer *printer = context;
    if (event->kind == EVENT_CAUGHT_UP && printer->has_new_totals)
        print_totals(printer, false);
    if (event->kind == EVENT_CAUGHT_UP || event->kind == EVENT_TOTALS)
        printer->has_new_totals = event->kind == EVENT_TOTALS;
}

static bool count(struct run *run)
{
    struct follow *follow = &trace.follow;
    const bool is_silent = trace_is_silent(&trace);
    const bool must_print = batch || scrolls || json || trace.output_path;
    if (follow->live && must_print)
        return fail(&run->error, ERROR_USAGE,
                    "--live excludes -b, -l, --json and --output; choose one");
    if (is_silent && json)
        return fail(&run->error, ERROR_USAGE, "stdout cannot take both; record to a file");
    /* A command keeps the terminal, and is not interrupted by tables that nobody asked for. */
    const bool prints_intervals =
        !run->line.command || json || scrolls || follow->request.interval_ns;
    follow->live |= !must_print && !is_silent && !run->line.command && isatty(STDOUT_FILENO);
    follow->request.interval_ns = follow->request.interval_ns ?: SECOND_NS;
    if (!trace_prepare(run, &trace))
        return false;

    struct calls_pipeline *calls = calls_pipeline_new();
    struct printer printer = {.run = run, .calls = calls};
    calls->style.order = style.order.column ? style.order : calls->style.order;
    calls->style.hides_idle = style.hides_idle;
    if (prints_intervals && !is_silent)
        follow->printer = (struct event_sink){print_event, &printer};
    const bool succeeded = follow_pipeline(run, &calls->pipeline, follow);
    if (follow->has_begun && !is_silent && (succeeded || calls->stats.time_ns))
        print_totals(&printer, succeeded);
    pipeline_release(&calls->pipeline);
    return succeeded;
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "scusage",
        .synopsis = "scusage [OPTION]... [PID|NAME]...\n"
                    "       scusage [OPTION]... -- COMMAND [ARG]...",
        .summary = "Count and time system calls: of processes and their children, or of the whole\n"
                   "system.",
        .options = options,
        .has_many_targets = true,
        .run = count,
    };
    return tool_main(&tool, argc, argv);
}
