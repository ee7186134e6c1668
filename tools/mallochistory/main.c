/* mallochistory: who has allocated what, in a process that runs under mallocdebug. */

#include "libcore/instruments/heap/report/allocations.h"
#include "libcore/instruments/heap/report/history.h"
#include "tools/common/follow.h"
#include "tools/common/heap_target.h"
#include "tools/common/tree_options.h"
#include "tools/mallocdebug/screen.h"

static struct allocations_report report;
static struct follow follow;
static const char *replay_path;
static uint64_t address;
static bool by_size, as_tree, as_folded, as_summary, at_peak, in_all, json;

static const struct tool_option options[] = {
    {0, "allBySize", NULL, option_flag, &by_size,
     "list the stacks, the most bytes first (the default)"},
    {0, "allByCount", NULL, option_flag, &report.by_count,
     "list the stacks, the most blocks first"},
    {0, "callTree", NULL, option_flag, &as_tree, "print the stacks as a call tree"},
    {0, "folded", NULL, option_flag, &as_folded, "print folded stacks, for a flame graph"},
    {0, "summary", NULL, option_flag, &as_summary, "print totals by size, class and caller"},
    {0, "highWaterMark", NULL, option_flag, &at_peak, "count what was in use at the peak"},
    {0, "total", NULL, option_flag, &in_all, "count all that was ever allocated"},
    {0, "all", NULL, option_flag, &report.lists_all, "list every stack or row"},
    TREE_OPTIONS(report.shape),
    {0, "json", NULL, option_flag, &json, "print the report as JSON"},
    {0, "live", NULL, option_flag, &follow.live, "follow the allocations in a full-screen view"},
    {0, "record", "FILE", option_text, &follow.record_path,
     "save the allocations until exit or Ctrl-C"},
    {0, "replay", "FILE", option_text, &replay_path, "read a recording in place of a process"},
    {0},
};

static void print_history(void *owner, void *result)
{
    struct run *run = owner;
    const struct alloc_log_answer *answer = result;
    run->error = answer->error;
    if (!answer->error.kind)
        (json ? history_write_json : history_write_text)(&run->out, answer, address);
    alloc_log_answer_free(result);
    loop_quit(run->loop);
}

static bool report_allocations(struct run *run)
{
    struct allocations_pipeline *whole = allocations_pipeline_new();
    follow.request = whole->pipeline.class->request;
    follow.request.replay_path = replay_path;
    follow.request.options.once = follow.is_brief = !follow.live && !follow.record_path;
    const bool succeeded =
        follow_pipeline(run, &whole->pipeline, &follow) &&
        (whole->allocations.polls || follow.live ||
         fail(&run->error, ERROR_FAILED, "the log was never read, so there are no counts"));
    if (succeeded && !follow.live && !follow.record_path) {
        report.allocations = &whole->allocations;
        report.target = whole->pipeline.session->targets_text;
        report.measure = at_peak ? MEASURE_PEAK : in_all ? MEASURE_TOTAL : MEASURE_LIVE;
        report.width = run_width(run);
        (json         ? allocations_write_json
         : as_summary ? allocations_write_summary
         : as_folded  ? allocations_write_folded
         : as_tree    ? allocations_write_tree
                      : allocations_write_stacks)(&run->out, &report);
    }
    pipeline_release(&whole->pipeline);
    return succeeded;
}

static bool check_usage(const struct command_line *line, struct error *error)
{
    AUTO_BUFFER struct buffer shaping = {0};
    const bool has_address = line->operand_count == 2, follows = follow.live || follow.record_path;
    tree_shape_describe(&shaping, &report.shape);
    as_tree |= shaping.size && !as_folded;
    if (line->command || line->operand_count > (replay_path ? 0 : 2))
        return fail(error, ERROR_USAGE,
                    "give one running process and perhaps an address, or --replay FILE");
    const bool lists = by_size || report.by_count || at_peak || in_all;
    if (as_tree + as_folded + as_summary + (json && !has_address) + follows + has_address > 1 ||
        (by_size && report.by_count) || (at_peak && in_all) ||
        ((has_address || follows) && lists) || (replay_path && follow.record_path))
        return fail(error, ERROR_USAGE, "those are different reports; choose one, and see --help");
    return !has_address || option_address(line->operands[1], &address, error);
}

static bool tell_history(struct run *run)
{
    char note[sizeof run->error.text] = "";
    if (!check_usage(&run->line, &run->error) ||
        (!replay_path && !run_open_heap_target(run, note, sizeof note)))
        return false;
    if (*note)
        run_notice("%s", note);
    if (run->line.operand_count < 2)
        return report_allocations(run);
    return run_job(run, alloc_log_query_start(run->loop, &run_target(run)->process,
                                              (struct alloc_log_query){.address = address},
                                              print_history, run));
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "mallochistory",
        .synopsis = "mallochistory [OPTION]... PID|NAME [ADDRESS]\n"
                    "       mallochistory [OPTION]... --replay FILE",
        .summary =
            "Show who has allocated the blocks of a process that runs under mallocdebug, or\n"
            "every allocation and free of an address. The process is not stopped.",
        .options = options,
        .run = tell_history,
    };
    return tool_main(&tool, argc, argv);
}
