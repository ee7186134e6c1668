/* leaks: the blocks of a process that nothing points to any more. */

#include <inttypes.h>

#include "libcore/base/input_file.h"
#include "libcore/base/text.h"
#include "tools/cli/supervisor.h"
#include "tools/cli/tree_options.h"
#include "tools/screens/heap/leaks.h"

enum { STATUS_LEAKS = 1, STATUS_FAILURE = 2, MAX_SUPPRESSIONS_MIB = 1 };

static struct supervisor supervisor = {.settings.history_mib = 16};
static struct scan_style style;
static struct scan_wishes wishes = {.finds_leaks = true};
static pattern_list excluded;
static VEC(struct buffer) suppression_files;
static const char *output_path;
static bool json, live, at_exit, takes_children;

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
    wishes.traces = true;
    return option_address(text, &wishes.address, error);
}

static const struct tool_option options[] = {
    {0, "atExit", NULL, option_flag, &at_exit,
     "run the command under mallocdebug, and scan as it exits"},
    {0, "children", NULL, option_flag, &takes_children, "scan its descendants as they exit, too"},
    {0, "traceTree", "ADDRESS", parse_trace, NULL, "show what keeps that block alive"},
    {0, "exclude", "NAME", option_pattern, &excluded,
     "ignore leaks of a function, library, class or size:N"},
    {0, "suppressions", "FILE", read_suppressions, NULL, "the same for each line of a file"},
    {0, "noContent", NULL, option_flag, &style.hides_contents, "do not show what the blocks hold"},
    {0, "all", NULL, option_flag, &style.lists_all, "list every leaked block"},
    {'o', "output", "FILE", option_text, &output_path, "write the report to a file"},
    {0, "json", NULL, option_flag, &json, "print the report as JSON"},
    {0, "live", NULL, option_flag, &live, "show the report in a full-screen view"},
    {0},
};

static bool write_report(struct run *run, const struct heap_scan *scan, struct error *error)
{
    *error = scan->error;
    if (error->kind)
        return false;
    if (wishes.traces && scan->trace.block == NO_BLOCK)
        return fail(error, ERROR_FAILED,
                    "0x%" PRIx64 " is in no block that is in use; heap -addresses lists them",
                    wishes.address);
    CLEANUP(leak_groups_free)
    struct leak_groups groups = leak_groups_find(&scan->graph, scan->stacks, &excluded);
    if (wishes.traces)
        (json ? trace_write_json : trace_write_text)(&run->out, scan);
    else
        (json ? leaks_write_json : leaks_write_text)(&run->out, scan, &groups, &style);
    if (wishes.traces ? heap_graph_is_leaked(&scan->graph, scan->trace.block)
                      : groups.total.blocks > 0)
        run->status = MAX(run->status, STATUS_LEAKS);
    if (scan->heap.damages.count || scan->is_corrupt)
        run->status = STATUS_FAILURE;
    return true;
}

static void print_scan(void *owner, void *scan)
{
    struct run *run = owner;
    write_report(run, scan, &run->error);
    heap_scan_free(scan);
    loop_quit(run->loop);
}

static struct {
    struct errand *errand;
    struct error error; /* the latest */
    bool has_scanned_command;
} exits;

/* The reports wait until the command's own output is complete. */
static void take_last_scan(void *owner, void *result)
{
    struct run *run = owner;
    const struct heap_scan *scan = result;
    struct error error;
    buffer_add_text(&run->out, run->out.size && !json ? "\n" : "");
    if (!write_report(run, scan, &error))
        exits.error = error;
    exits.has_scanned_command |= scan->process.id.pid == supervisor.pid;
    heap_scan_free(result);
    warden_dismiss(supervisor.warden);
}

static bool scan_at_exit(struct supervisor *self, const struct process_label *process,
                         bool is_dying)
{
    if (is_dying)
        self->run->status = STATUS_FAILURE;
    if (is_dying || (process->id.pid != self->pid && !takes_children))
        return false;
    wishes.main_end = self->message.address;
    errand_stop(exits.errand);
    exits.errand = heap_scanner_start(self->run->loop, process, wishes, take_last_scan, self->run);
    errand_ask(exits.errand, NULL, 0);
    return true;
}

static bool run_command(struct run *run)
{
    AUTO_TARGETS struct target_list targets = {0};
    supervisor.run = run;
    supervisor.hold = scan_at_exit;
    const bool has_begun = supervisor_launch(&supervisor, &targets);
    const int status = has_begun ? supervisor_await(&supervisor, targets.items.items) : 0;
    errand_stop(exits.errand);
    supervisor_close(&supervisor);
    if (run->out.size)
        run_flush(run);
    if (run->error.kind || (run->error = exits.error).kind)
        return false;
    if (!exits.has_scanned_command)
        return fail(&run->error, ERROR_FAILED,
                    "the command ended with status %d, and could not be scanned: it was killed, "
                    "lost our library in an exec, or could not reach us",
                    status);
    if (status)
        run_notice("the command failed, with status %d", status);
    run->status = run->status ?: status ? STATUS_FAILURE : 0;
    return true;
}

static struct view *open_view(struct loop *loop, const struct process_label *process)
{
    return leaks_open(loop, process, &excluded, style);
}

static bool check_usage(const struct command_line *line, struct error *error)
{
    if (at_exit ? !line->command || line->operand_count
                : line->command || line->operand_count > 1 || takes_children)
        return fail(error, ERROR_USAGE,
                    "give one running process, or -atExit -- COMMAND; see --help");
    if (at_exit + wishes.traces + live > 1 || (live && (json || output_path)))
        return fail(error, ERROR_USAGE,
                    "those do not go together; choose -atExit, -traceTree or --live");
    return true;
}

static bool find_leaks(struct run *run)
{
    AUTO_TARGETS struct target_list targets = {0};
    if (!check_usage(&run->line, &run->error) || !run_redirect(run, output_path))
        return false;
    if (at_exit)
        return run_command(run);
    if (!run_open_targets(run, run->line.operand_count, live, &targets))
        return false;
    const struct target *target = targets.items.items;
    return live ? run_view(run, target, open_view)
                : run_errand(run, heap_scanner_start(run->loop, &target->process, wishes,
                                                     print_scan, run));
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
