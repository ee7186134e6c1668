/* sample: the call tree of every thread of a process, running or blocked. */

#include <malloc.h>

#include "libcore/base/input_file.h"
#include "libcore/base/text.h"
#include "libcore/symbol/resymbolize.h"
#include "tools/common/export.h"
#include "tools/common/tree_options.h"
#include "tools/sample/run.h"

enum { MAX_SAVED_REPORT_MIB = 256 };

static struct follow follow = {.stays_open = true};
static unsigned format;
static const char *output_path, *source_name, *saved_report;
static struct stack_options stack_options;
static struct tree_shape shape;
static struct debug_search search;
static bool waits, is_full, has_long_names;

static bool parse_format(const char *text, void *value, struct error *error)
{
    return option_pick(text ?: "json", "format", SAMPLE_FORMAT_NAMES, value, error);
}

static const struct tool_option options[] = {
    {0, "on-cpu", NULL, option_flag, &stack_options.on_cpu, "count only the time on a CPU"},
    {0, "once", NULL, option_flag, &stack_options.once, "take one stack of each thread"},
    {0, "wait", NULL, option_flag, &waits, "wait for a process with that name to start"},
    {0, "children", NULL, option_flag, &stack_options.children,
     "also sample the process's descendants"},
    {0, "no-kernel", NULL, option_flag, &stack_options.omits_kernel,
     "leave out the kernel's frames"},
    {0, "source", "NAME", option_text, &source_name,
     "how to sample running threads: perf or ptrace", "perf ptrace"},
    {'f', "file", "FILE", option_text, &output_path, "write the report to a file"},
    {0, "format", "NAME", parse_format, &format, "text (default), folded, json, speedscope or svg",
     SAMPLE_FORMAT_NAMES},
    {0, "json", NULL, parse_format, &format, "the same as --format json"},
    {0, "live", NULL, option_flag, &follow.live, "browse the tree in a full-screen view"},
    {0, "full", NULL, option_flag, &is_full, "print the whole tree, however large"},
    NATIVE_OPTION(shape.filter.shows_interpreter),
    TREE_OPTIONS(shape),
    {0, "thread", "NAME|ID", option_pattern, &shape.filter.threads,
     "show only threads with this name or id"},
    {0, "long-names", NULL, option_flag, &has_long_names, "keep long template arguments"},
    SYMBOL_OPTIONS(search),
    {0, "symbolicate", "REPORT", option_text, &saved_report,
     "fill in the ??? frames of a saved report"},
    {'v', "verbose", NULL, option_flag, &follow.verbose, "say on stderr when sampling has begun"},
    {0},
};

static bool parse_times(char **words, size_t count, struct source_request *request,
                        struct error *error)
{
    if (count > 2)
        return fail(error, ERROR_USAGE, "'%s' is one operand too many; see --help", words[2]);
    return (count < 1 || option_duration(words[0], &request->duration_ns, error)) &&
           (count < 2 || option_interval(words[1], &request->interval_ns, error));
}

static void write_report(struct run *run, struct stacks_pipeline *stacks,
                         const struct wait_analysis *analysis)
{
    const struct session *session = stacks->pipeline.session;
    struct sample_report report = {
        .profile = &stacks->profile,
        .namer = symbolizer_namer(stacks->symbolizer),
        .process = session_first_target(session)->process,
        .source = session->source_name,
        .notices = buffer_text(&stacks->notices),
        .interval_ns = follow.request.interval_ns,
        .target_exited = session_targets_exited(session),
        .analysis = analysis,
        .shape = shape,
        .is_full = is_full,
        .has_long_names = has_long_names,
    };
    /* It may have exec'd since it was opened. */
    const struct profile_thread *main = profile_find_thread(report.profile, report.process.id.pid);
    if (main && main->process_name)
        text_copy(report.process.name, sizeof report.process.name, main->process_name);
    symbolizer_refresh(stacks->symbolizer);
    export_write_sampled(&run->out, &report, format);
}

static bool take_samples(struct run *run)
{
    const struct command_line *line = &run->line;
    const size_t targets = line->command ? 0 : MIN(line->operand_count, 1);
    search.skips_libc_lines = stack_options.once && !is_full;
    /* To set up an arena for each thread would be a twentieth of one look. */
    if (stack_options.once)
        mallopt(M_ARENA_MAX, 1);
    struct stacks_pipeline *stacks = stacks_pipeline_new(&search);
    struct wait_analysis *analysis = NULL;
    stacks->first_shape = &shape;
    follow.request = stacks->pipeline.class->request;
    follow.request.source_name = source_name;
    follow.request.options = stack_options;
    const bool succeeded =
        parse_times(line->operands + targets, line->operand_count - targets, &follow.request,
                    &run->error) &&
        session_check_source(&follow.request, &run->error) &&
        (!waits || !targets || sample_await_process(run, line->operands[0])) &&
        run_redirect(run, output_path) && run_open_target(run, targets, follow.live) &&
        sample_follow(run, stacks, &follow,
                      format == FORMAT_TEXT || format == FORMAT_JSON ? &analysis : NULL);
    const bool has_stacks =
        stacks->profile.weight > stacks->profile.pseudo_frame_weights[PSEUDO_RUNNING_UNSEEN];
    /* After the user quits the live view, the report is not printed as well. */
    if ((succeeded || has_stacks) &&
        (!follow.live || output_path || session_targets_exited(stacks->pipeline.session))) {
        write_report(run, stacks, analysis);
        run_flush(run);
    }
    run->status = 0;
    wait_analysis_free(analysis);
    pipeline_release(&stacks->pipeline);
    return succeeded;
}

static bool symbolicate(struct run *run)
{
    AUTO_BUFFER struct buffer text = {0};
    struct resymbolized counts = {0};
    if (run->line.operand_count || run->line.command || format != FORMAT_TEXT || follow.live)
        return fail(&run->error, ERROR_USAGE,
                    "--symbolicate takes no process, and gives text; see --help");
    if (!input_file_read(saved_report, MAX_SAVED_REPORT_MIB, &text, &run->error) ||
        !resymbolize(&run->out, &text, &search, &counts, &run->error) ||
        !run_redirect(run, output_path))
        return false;
    if (counts.unnamed)
        run_notice("%zu of %zu frames stay unnamed; give files of the same build with --symbols",
                   counts.unnamed, counts.named + counts.unnamed);
    return true;
}

static bool perform(struct run *run)
{
    return saved_report ? symbolicate(run) : take_samples(run);
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "sample",
        .synopsis = "sample [OPTION]... PID|NAME [SECONDS [INTERVAL_MS]]\n"
                    "       sample [OPTION]... [SECONDS [INTERVAL_MS]] -- COMMAND [ARG]...\n"
                    "       sample [--symbols PATH]... --symbolicate REPORT",
        .summary = "Sample every thread's stack, by default each millisecond for 10 seconds.",
        .options = options,
        .run = perform,
    };
    return tool_main(&tool, argc, argv);
}
