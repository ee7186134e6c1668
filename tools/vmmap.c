/* vmmap: what each region of a process's memory is, and how much of it is in use. */

#include "libcore/report/layout.h"
#include "libcore/tables/regions.h"
#include "tools/cli/tool.h"
#include "tools/screens/regions.h"

static struct region_report report;
static bool json, live, wide;

static const struct tool_option options[] = {
    {0, "summary", NULL, option_flag, &report.summary_only, "print only the totals by type"},
    {0, "interleaved", NULL, option_flag, &report.interleaved, "list all regions in one table"},
    {0, "sortBySize", NULL, option_flag, &report.by_size, "list the largest first"},
    {'w', "wide", NULL, option_flag, &wide, "cut nothing, even on a terminal"},
    {0, "json", NULL, option_flag, &json, "print the report as JSON"},
    {0, "live", NULL, option_flag, &live, "show the regions in a full-screen view"},
    {0},
};

static void print_survey(void *owner, void *message)
{
    struct run *run = owner;
    const struct survey *survey = message;
    run->error = survey->error;
    report.width = wide ? UNLIMITED_WIDTH : run_width(run);
    if (!survey->error.kind)
        (json ? regions_write_json : regions_write_text)(&run->out, survey, &report);
    survey_free(message);
    loop_quit(run->loop);
}

static bool print(struct run *run, const struct process_label *process)
{
    return run_errand(run, surveyor_start(run->loop, process, print_survey, run));
}

static bool show(struct run *run, const struct process_label *process)
{
    struct tui *tui = tui_open(run->loop, &run->error);
    if (!tui)
        return false;
    tui_push(tui, regions_open(run->loop, process, &run->error));
    loop_run(run->loop);
    tui_close(tui);
    return !run->error.kind;
}

static bool map(struct run *run)
{
    if (run->line.command || run->line.operand_count > 1)
        return fail(&run->error, ERROR_USAGE, "give one running process, by pid or name");
    if (live && json)
        return fail(&run->error, ERROR_USAGE, "--live excludes --json; choose one");
    AUTO_TARGETS struct target_list targets = {0};
    return run_open_targets(run, run->line.operand_count, live, &targets) &&
           (live ? show : print)(run, &targets.items.items[0].process);
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "vmmap",
        .synopsis = "vmmap [OPTION]... PID|NAME",
        .summary = "List the memory regions of a process, with what each is, and totals by type.",
        .options = options,
        .run = map,
    };
    return tool_main(&tool, argc, argv);
}
