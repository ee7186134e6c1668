/* mallocdebug: runs a command with every allocation logged and checked. */

#include <sys/prctl.h>
#include <unistd.h>

#include "libcore/instruments/heap/find_command.h"
#include "libcore/instruments/heap/report/allocations.h"
#include "tools/common/follow.h"
#include "tools/common/supervisor.h"
#include "tools/mallocdebug/screen.h"

static struct supervisor supervisor = {.settings.history_mib = ALLOC_LOG_DEFAULT_HISTORY_MIB};
static struct follow follow;
static struct allocations_pipeline *whole;
static const char *replay_path;
static bool json, summarizes, lists_all, is_held;

static const struct tool_option options[] = {
    {0, "guard", "[=SIDE]", option_guard, &supervisor.settings,
     "put an inaccessible page after, or before, each block", "after before"},
    {0, "scribble", NULL, option_scribble, &supervisor.settings,
     "fill fresh memory with 0xaa, and freed with 0x55"},
    {0, "gdb", NULL, option_flag, &supervisor.uses_gdb, "run the command in gdb"},
    {0, "history", "MIB", option_history, &supervisor.settings,
     "memory for past allocations and frees (default 256)"},
    {0, "live", NULL, option_flag, &follow.live, "follow the allocations in a full-screen view"},
    {0, "record", "FILE", option_text, &follow.record_path, "save the allocations to FILE"},
    {0, "replay", "FILE", option_text, &replay_path, "read a recording in place of a command"},
    {0, "summary", NULL, option_flag, &summarizes,
     "print totals by size, class and caller at the end"},
    {0, "all", NULL, option_flag, &lists_all, "list every row of the summary"},
    {0, "json", NULL, option_flag, &json, "print the summary as JSON, with every stack"},
    {0},
};

/* The last poll of the allocation log has to be made while the log is still there. */
static bool poll_at_exit(struct supervisor *self, const struct process_label *process,
                         UNUSED bool is_dying)
{
    if (process->id.pid != self->pid || whole->pipeline.session->ended)
        return false;
    session_finish(whole->pipeline.session);
    return is_held = true;
}

/* Only someone who has quit the view wants to leave it running. */
static void let_command_end(UNUSED void *context)
{
    if (replay_path || !follow.has_begun || (follow.live && !is_held && !loop_was_interrupted()))
        return;
    log_server_dismiss(supervisor.server);
    supervisor_await(&supervisor, (struct target *)session_first_target(whole->pipeline.session));
}

static bool follow_allocations(struct run *run)
{
    whole = allocations_pipeline_new();
    follow.request = whole->pipeline.class->request;
    follow.request.replay_path = replay_path;
    follow.ended = (struct callback){let_command_end};
    supervisor.hold = poll_at_exit;
    const bool succeeded = (replay_path || supervisor_launch(&supervisor)) &&
                           follow_pipeline(run, &whole->pipeline, &follow);
    if (succeeded && whole->allocations.polls &&
        (summarizes || json || (follow.live ? is_held : replay_path != NULL))) {
        const struct allocations_report report = {.allocations = &whole->allocations,
                                                  .target = whole->pipeline.session->targets_text,
                                                  .measure = MEASURE_PEAK,
                                                  .lists_all = lists_all,
                                                  .width = run_width(run)};
        (json ? allocations_write_json : allocations_write_summary)(&run->out, &report);
    }
    pipeline_release(&whole->pipeline);
    return succeeded;
}

static bool run_plainly(struct run *run)
{
    if (!supervisor_launch(&supervisor))
        return false;
    if (isatty(STDERR_FILENO) && !supervisor.uses_gdb)
        run_notice("process %d is logged, for heap, leaks and mallochistory", supervisor.pid);
    run->status = supervisor_await(&supervisor, run_target(run));
    return true;
}

static bool debug(struct run *run)
{
    const bool follows = follow.live || follow.record_path || replay_path || summarizes || json;
    if (run->line.operand_count || !run->line.command == !replay_path)
        return fail(
            &run->error, ERROR_USAGE,
            "give -- COMMAND, or --replay FILE; a running process cannot be logged, but see heap");
    if ((supervisor.uses_gdb && follows) ||
        (replay_path && (follow.record_path || supervisor.settings.flags)))
        return fail(&run->error, ERROR_USAGE, "those do not go together; see --help");
    const bool records_to_stdout = path_is_dash(follow.record_path);
    if (records_to_stdout && (follow.live || summarizes || json))
        return fail(&run->error, ERROR_USAGE,
                    "the recording would mix with the output; give it a file");
    /* The other tools know us by this name, also in the rescue executable. */
    prctl(PR_SET_NAME, LAUNCHER_NAME);
    supervisor.run = run;
    supervisor.is_quiet = follow.live || records_to_stdout;
    const bool succeeded = (follows ? follow_allocations : run_plainly)(run);
    supervisor_close(&supervisor);
    return succeeded;
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "mallocdebug",
        .synopsis = "mallocdebug [OPTION]... -- COMMAND [ARG]...\n"
                    "       mallocdebug [--live|--json] --replay FILE",
        .summary = "Run a command with the stack of every allocation logged, for heap, leaks and\n"
                   "mallochistory, and with overruns and bad frees caught.",
        .options = options,
        .has_no_operands = true,
        .run = debug,
    };
    return tool_main(&tool, argc, argv);
}
