/* sample: the call tree of every thread of a process, running or blocked. */

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/tables/sample_report.h"
#include "tools/cli/follow.h"
#include "tools/screens/stacks.h"

#define MIN_INTERVAL_NS (100 * MICROSECOND_NS)
#define MAX_INTERVAL_NS (60 * SECOND_NS)

static const struct format {
    const char *name;
    void (*write)(struct buffer *out, const struct sample_report *report);
} formats[] = {
    {"text", sample_write_text},
    {"folded", sample_write_folded},
    {"json", sample_write_json},
};

static struct follow follow = {.stays_open = true};
static const struct format *format = formats;
static const char *output_path, *source_name;

static bool parse_format(const char *text, UNUSED void *value, struct error *error)
{
    for (format = formats; format < formats + COUNT_OF(formats); format++)
        if (strcmp(format->name, text ?: "json") == 0)
            return true;
    return fail(error, ERROR_USAGE, "there is no format '%s'; choose text, folded or json", text);
}

static const struct tool_option options[] = {
    {'f', "file", "FILE", option_text, &output_path, "write the report to a file"},
    {0, "format", "NAME", parse_format, NULL, "text, folded or json (text)"},
    {0, "json", NULL, parse_format, NULL, "the same as --format json"},
    {0, "live", NULL, option_flag, &follow.live, "browse the tree in a full-screen view"},
    {0, "source", "NAME", option_text, &source_name, "how to sample running threads: perf"},
    {'v', "verbose", NULL, option_flag, &follow.verbose, "say on stderr when sampling has begun"},
    {0},
};

static bool parse_times(char **words, size_t count, struct source_request *request,
                        struct error *error)
{
    if (count > 2)
        return fail(error, ERROR_USAGE, "'%s' is one operand too many; see --help", words[2]);
    if (count > 0 && !option_duration(words[0], &request->duration_ns, error))
        return false;
    if (count > 1 &&
        (!parse_duration(words[1], MILLISECOND_NS, &request->interval_ns) ||
         request->interval_ns < MIN_INTERVAL_NS || request->interval_ns > MAX_INTERVAL_NS))
        return fail(error, ERROR_USAGE, "'%s' is not an interval; give milliseconds, 0.1 to 60000",
                    words[1]);
    return true;
}

static void write_report(struct run *run, const struct stacks_feed *stacks)
{
    const struct session *session = stacks->feed.session;
    struct sample_report report = {
        .profile = &stacks->profile,
        .namer = symbolizer_namer(stacks->symbolizer),
        .process = session_first_target(session)->process,
        .source = session_source_name(session),
        .notice = stacks->feed.notice,
        .interval_ns = follow.request.interval_ns,
        .target_exited = session_targets_exited(session),
    };
    /* It may have exec'd since it was opened. */
    vec_each (thread, &stacks->profile.threads)
        if (thread->tid == report.process.id.pid)
            memcpy(report.process.name, thread->name, sizeof thread->name);
    /* Someone who has seen the tree and quit does not want it poured over the terminal. */
    if (!follow.live || output_path || report.target_exited)
        format->write(&run->out, &report);
}

static bool take_samples(struct run *run)
{
    const struct command_line *line = &run->line;
    const size_t targets = line->command ? 0 : MIN(line->operand_count, 1);
    struct stacks_feed *stacks = stacks_feed_new();
    follow.request = stacks->feed.class->request;
    follow.request.source_name = source_name;
    const bool succeeded = parse_times(line->operands + targets, line->operand_count - targets,
                                       &follow.request, &run->error) &&
                           follow_prepare(run, &follow, output_path, targets) &&
                           follow_feed(run, &stacks->feed, &follow);
    if (succeeded)
        write_report(run, stacks);
    run->status = 0;
    feed_release(&stacks->feed);
    return succeeded;
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "sample",
        .synopsis = "sample [OPTION]... PID|NAME [SECONDS [INTERVAL_MS]]\n"
                    "       sample [OPTION]... [SECONDS [INTERVAL_MS]] -- COMMAND [ARG]...",
        .summary = "Sample every thread's stack, by default each millisecond for 10 seconds.",
        .options = options,
        .run = take_samples,
    };
    return tool_main(&tool, argc, argv);
}
