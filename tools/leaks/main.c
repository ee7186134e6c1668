/* leaks: the blocks of a process that nothing points to any more. */

#include <inttypes.h>

#include "libcore/base/input_file.h"
#include "libcore/instruments/heap/report/descendants_report.h"
#include "tools/common/heap_target.h"
#include "tools/common/tree_options.h"
#include "tools/leaks/exit_scans.h"
#include "tools/leaks/screen.h"

enum { STATUS_LEAKS = 1, STATUS_FAILURE = 2, MAX_SUPPRESSIONS_MIB = 1, HISTORY_MIB = 16 };

static struct scan_style style;
static struct scan_options scan_options = {.finds_leaks = true};
static pattern_list excluded;
static VEC(struct buffer) suppression_files;
static struct scan_context context;
static const char *output_path;
static bool json, live, at_exit, takes_children, skips_children, hides_contents;

static bool read_suppressions(const char *path, UNUSED void *value, struct error *error)
{
    struct buffer *text = vec_push(&suppression_files, (struct buffer){0});
    return input_file_read(path, MAX_SUPPRESSIONS_MIB, text, error) &&
           (suppressions_parse(text, &excluded) ||
            fail(error, ERROR_FAILED, "%s has NUL bytes; save it as UTF-8, a pattern a line",
                 path));
}

static bool parse_trace(const char *text, UNUSED void *value, struct error *error)
{
    scan_options.traces = true;
    return option_address(text, &scan_options.address, error);
}

static const struct tool_option options[] = {
    {0, "atExit", NULL, option_flag, &at_exit,
     "run the command under mallocdebug, and scan as it exits"},
    {0, "children", NULL, option_flag, &takes_children,
     "also scan the command's descendants (the default)"},
    {0, "no-children", NULL, option_flag, &skips_children, "scan only the command's own process"},
    {0, "traceTree", "ADDRESS", parse_trace, NULL, "show the pointers that keep this block alive"},
    {0, "exclude", "NAME", option_pattern, &excluded,
     "ignore a process, function, library, class or size:N"},
    {0, "suppressions", "FILE", read_suppressions, NULL,
     "read one --exclude from each line of FILE"},
    {0, "content", NULL, option_flag, &style.shows_contents,
     "show the start of each block, which may be secret"},
    {0, "noContent", NULL, option_flag, &hides_contents,
     "do not show the blocks' contents (the default)"},
    {0, "all", NULL, option_flag, &style.lists_all, "list every leaked block"},
    {'o', "output", "FILE", option_text, &output_path, "write the report to a file"},
    {0, "json", NULL, option_flag, &json, "print the report as JSON"},
    {0, "live", NULL, option_flag, &live, "show the report in a full-screen view"},
    {0},
};

static bool is_damaged(const struct heap_scan *scan)
{
    return scan->heap.damages.count || scan->is_corrupt;
}

static void take_status(struct run *run, const struct heap_scan *scan, bool has_leaks)
{
    run->status = MAX(run->status, is_damaged(scan) ? STATUS_FAILURE
                                   : has_leaks      ? STATUS_LEAKS
                                                    : 0);
}

/* A descendant with nothing to report gets no more text than its line in the summary. */
static void write_leaks(struct run *run, const struct heap_scan *scan, struct descendant *process,
                        bool is_command)
{
    const pattern_list everything = {.items = (const char *[]){"*"}, .count = 1};
    const bool is_excluded = process && descendant_is_excluded(process, &excluded);
    CLEANUP(leak_groups_free)
    struct leak_groups groups =
        leak_groups_find(&scan->graph, scan->stacks, is_excluded ? &everything : &excluded);
    if (json) {
        leaks_write_json(&run->out, scan, &groups, &style);
    } else if (is_command || groups.total.blocks || is_damaged(scan) || scan->warnings.count) {
        buffer_add_text(&run->out, run->out.size ? "\n" : "");
        leaks_write_text(&run->out, scan, &groups, &style);
    }
    take_status(run, scan, groups.total.blocks);
    if (process) {
        process->leaked = groups.total;
        process->excluded = groups.excluded;
    }
}

static void write_trace(struct run *run, const struct heap_scan *scan)
{
    if (scan->trace.block == NO_BLOCK) {
        error_set(&run->error, ERROR_FAILED,
                  "0x%" PRIx64 " is in no block that is in use; heap -addresses lists them",
                  scan_options.address);
        return;
    }
    (json ? trace_write_json : trace_write_text)(&run->out, scan);
    take_status(run, scan, heap_graph_is_leaked(&scan->graph, scan->trace.block));
}

static void print_scan(void *owner, void *result)
{
    struct run *run = owner;
    struct heap_scan *scan = result;
    scan_context_apply(&context, scan);
    run->error = scan->error;
    if (!scan->error.kind && scan_options.traces)
        write_trace(run, scan);
    else if (!scan->error.kind)
        write_leaks(run, scan, NULL, true);
    heap_scan_free(result);
    loop_quit(run->loop);
}

/* The reports wait until the command's own output is complete. */
static bool run_command(struct run *run)
{
    CLEANUP(exit_scans_free)
    struct exit_scans scans = {.supervisor = {.run = run, .settings.history_mib = HISTORY_MIB},
                               .skips_descendants = skips_children,
                               .excluded = &excluded,
                               .report = write_leaks};
    struct error error = {0};
    const bool succeeded = exit_scans_run(&scans, &error);
    if (!json && run->out.size)
        descendants_write_summary(&run->out, &scans.descendants, style.lists_all);
    if (run->out.size)
        run_flush(run);
    if (!succeeded && !run->error.kind)
        run->error = error;
    if (run->error.kind)
        return false;
    if (scans.command_status)
        run_notice("the command failed, with status %d", scans.command_status);
    if (scans.missed && !run->status)
        run_notice("%s was not scanned, so its leaks are unknown; see the report's notes, or "
                   "--exclude it",
                   descendant_name(scans.missed));
    if (scans.has_misuse || ((scans.command_status || scans.missed) && !run->status))
        run->status = STATUS_FAILURE;
    return true;
}

static bool check_usage(const struct command_line *line, struct error *error)
{
    if (at_exit ? !line->command || line->operand_count
                : line->command || line->operand_count > 1 || takes_children || skips_children)
        return fail(error, ERROR_USAGE,
                    "give one running process, or -atExit -- COMMAND; see --help");
    if (takes_children && skips_children)
        return fail(error, ERROR_USAGE, "choose --children or --no-children");
    if (at_exit + scan_options.traces + live > 1 || (live && (json || output_path)))
        return fail(error, ERROR_USAGE,
                    "those do not go together; choose -atExit, -traceTree or --live");
    return true;
}

static bool find_leaks(struct run *run)
{
    if (!check_usage(&run->line, &run->error) || !run_redirect(run, output_path))
        return false;
    style.shows_contents &= !hides_contents;
    if (at_exit)
        return run_command(run);
    if (!run_open_heap_target(run, context.note, sizeof context.note))
        return false;
    const struct process_label *process = &run_target(run)->process;
    return live ? run_view(run, leaks_open(run->loop, process, &excluded, style, &context),
                           &context.failure)
                : run_job(run,
                          heap_scanner_start(run->loop, process, scan_options, print_scan, run));
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "leaks",
        .synopsis = "leaks [OPTION]... PID|NAME\n"
                    "       leaks [OPTION]... -atExit -- COMMAND [ARG]...",
        .summary =
            "Find the blocks from malloc that nothing points to. The process is paused while\n"
            "its memory is copied. The status is 0 for none, 1 for leaks, 2 for a failure.",
        .options = options,
        .failure_status = STATUS_FAILURE,
        .run = find_leaks,
    };
    return tool_main(&tool, argc, argv);
}
