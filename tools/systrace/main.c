/* systrace: what every thread did, and who made it wait. */

#include <unistd.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/instruments/sched/public.h"
#include "libcore/linux/syscall.h"
#include "tools/common/tree_options.h"
#include "tools/systrace/collect.h"
#include "tools/systrace/show.h"
#include "tui/terminal.h"

#define FORMATS "text json chrome"
#define TRIGGER_WINDOW_NS (2 * SECOND_NS)

enum { MAX_GUESSED_PROGRAMS = 16 };

static struct collect_options collecting = {
    .follow.request = {.stream_type = STREAM_TRACE, .source = &sched_source}};
static struct show_options showing;
static pattern_list files;
static const char *output_path;
static unsigned omitted;
static bool is_json, is_quiet;

#define SCHED_OPTIONS (collecting.follow.request.sched)

static bool parse_format(const char *text, void *value, struct error *error)
{
    return option_pick(text, "format", FORMATS, value, error);
}

static bool parse_topics(const char *text, void *value, struct error *error)
{
    return option_pick_many(text, "topic", TOPIC_NAMES, value, error);
}

static bool parse_sites(const char *text, void *value, struct error *error)
{
    return option_pick_many(text ?: "blocking", "place", STACK_SITE_NAMES, value, error);
}

static bool parse_threshold(const char *text, void *value, struct error *error)
{
    return (parse_duration(text, SECOND_NS, value) && *(int64_t *)value > 0) ||
           fail(error, ERROR_USAGE, "'%s' is not a duration; give one like 500us or 20ms", text);
}

static bool parse_call_trigger(const char *text, void *value, struct error *error)
{
    const char *colon = strchr(text, ':');
    bool is_known = !colon;
    text_copy(SCHED_OPTIONS.trigger_call,
              MIN(colon ? (size_t)(colon - text) + 1 : 1, sizeof SCHED_OPTIONS.trigger_call), text);
    for (uint32_t i = 0; i < 2 * SYSCALL_NUMBERS; i++)
        is_known |= syscall_is(syscall_find(syscall_id(i / 2, i % 2)), SCHED_OPTIONS.trigger_call);
    return (is_known ||
            fail(error, ERROR_USAGE, "there is no call '%s'; give the kernel's name, like fsync",
                 SCHED_OPTIONS.trigger_call)) &&
           parse_threshold(colon ? colon + 1 : text, value, error);
}

static const struct tool_option options[] = {
    {'t', "time", "SECONDS", option_duration, &SCHED_OPTIONS.limit_ns,
     "stop SECONDS after starting"},
    {0, "delay", "SECONDS", option_duration, &SCHED_OPTIONS.delay_ns,
     "wait SECONDS before starting"},
    {0, "window", "SECONDS", option_duration, &collecting.window_ns,
     "keep only the last SECONDS; SIGUSR2 saves them"},
    {0, "trigger-call", "TIME", parse_call_trigger, &SCHED_OPTIONS.call_trigger_ns,
     "stop when a call takes TIME; or give NAME:TIME"},
    {0, "trigger-latency", "TIME", parse_threshold, &SCHED_OPTIONS.latency_trigger_ns,
     "stop when a thread waits TIME for a CPU"},
    {0, "omit", "LIST", parse_topics, &omitted, "do not record these kinds of event", TOPIC_NAMES},
    {0, "stacks", "[=LIST]", parse_sites, &SCHED_OPTIONS.stack_sites,
     "take stacks at: blocking, calls, faults", STACK_SITE_NAMES},
    NATIVE_OPTION(showing.filter.shows_interpreter),
    {0, "signposts-in", "FILE", option_pattern, &files,
     "also read signposts in FILE, which is loaded later"},
    {0, "names", "FILE", option_text, &collecting.names_path,
     "read the names of signpost codes from FILE"},
    SYMBOL_OPTIONS(collecting.search),
    {0, "record", "FILE", option_text, &collecting.record_path,
     "save a recording to FILE; - is stdout"},
    {0, "replay", "FILE", option_text, &collecting.follow.request.replay_path,
     "show a recording; - is stdin"},
    {0, "from", "SECONDS", option_offset, &showing.filter.range.from_ns,
     "show only what happened from this time on"},
    {0, "to", "SECONDS", parse_threshold, &showing.filter.range.to_ns,
     "show only what happened up to this time"},
    {0, "longest", "NAME", option_text, &showing.longest,
     "show the longest signpost, call or state called NAME"},
    {0, "process", "NAME|PID", option_pattern, &showing.filter.processes,
     "show only processes with this name or pid"},
    {0, "thread", "NAME|ID", option_pattern, &showing.filter.threads,
     "show only threads with this name or id"},
    {0, "events", NULL, option_flag, &showing.lists_events, "list the events in order of time"},
    {0, "critical-path", NULL, option_flag, &showing.finds_path,
     "show the chain of waits that held up the first thread"},
    {0, "rows", "N", option_count, &showing.rows,
     "print N rows of each table (default 10; JSON has all)"},
    {0, "format", "NAME", parse_format, &showing.format, "text, json, or chrome for Perfetto",
     FORMATS},
    {0, "json", NULL, option_flag, &is_json, "the same as --format json"},
    {0, "live", NULL, option_flag, &showing.is_live,
     "browse the timeline once the trace has ended"},
    {'o', "output", "FILE", option_text, &output_path,
     "write to FILE, separate from the command's output"},
    {'q', "quiet", NULL, option_flag, &is_quiet, "only record, and show nothing"},
    {'v', "verbose", NULL, option_flag, &collecting.follow.verbose,
     "say on stderr when tracing has begun"},
    {0},
};

static const char *find_conflict_in_tracing(const struct command_line *line)
{
    const char *replay_path = collecting.follow.request.replay_path;
    if (replay_path && (line->operand_count || line->command))
        return "--replay takes no target; it shows what was recorded";
    if (replay_path &&
        (collecting.record_path || collecting.window_ns || SCHED_OPTIONS.limit_ns ||
         SCHED_OPTIONS.delay_ns || SCHED_OPTIONS.call_trigger_ns ||
         SCHED_OPTIONS.latency_trigger_ns || SCHED_OPTIONS.stack_sites || omitted || files.count))
        return "--replay excludes the options of tracing; it shows what was recorded";
    if ((omitted & TOPIC_CALLS &&
         (SCHED_OPTIONS.call_trigger_ns || SCHED_OPTIONS.stack_sites >> AT_CALL & 1)) ||
        (omitted & TOPIC_FAULTS && SCHED_OPTIONS.stack_sites >> AT_FAULT & 1) ||
        (omitted & TOPIC_SIGNPOSTS && files.count))
        return "--omit leaves out what another option needs; drop one of them";
    if (paths_are_one_file(output_path, collecting.record_path) ||
        paths_are_one_file(output_path, replay_path))
        return "that would overwrite the recording; choose another file";
    if (paths_are_one_file(collecting.names_path, output_path) ||
        paths_are_one_file(collecting.names_path, collecting.record_path))
        return "that would overwrite the names; choose another file";
    return path_is_dash(collecting.record_path) && isatty(STDOUT_FILENO)
               ? "a recording is nothing for a terminal; pipe it, or give a file"
               : NULL;
}

static const char *find_conflict_in_showing(void)
{
    const struct sample_range *range = &showing.filter.range;
    const bool prints = showing.format || showing.lists_events || output_path;
    if (range->to_ns && range->to_ns <= range->from_ns)
        return "--to has to be later than --from";
    if (is_json && showing.format != SHOW_JSON)
        return "--json excludes another format; choose one";
    if (showing.is_live && prints)
        return "--live excludes --events, --format, --json and --output; choose one";
    if (showing.lists_events + showing.finds_path + (showing.format == SHOW_CHROME) > 1)
        return "--events, --critical-path and --format chrome exclude each other; choose one";
    if (is_quiet && !collecting.record_path)
        return "--quiet would leave nothing; add --record";
    if (is_quiet && (prints || showing.is_live || showing.finds_path))
        return path_is_dash(collecting.record_path)
                   ? "stdout cannot take both; record to a file"
                   : "--quiet excludes the options that show something";
    return NULL;
}

/* Any word of a command may be the program that a wrapper like env or nice goes on to run. */
static void guess_programs(char *const *command, struct intern_pool *paths)
{
    SCHED_OPTIONS.named_file_count = files.count;
    for (size_t i = 0; command && command[i] && i < MAX_GUESSED_PROGRAMS; i++) {
        AUTO_BUFFER struct buffer path = {0};
        if (command_find(command[i], &path, &(struct error){0}))
            vec_push(&files, intern_text(paths, buffer_text(&path)));
    }
    SCHED_OPTIONS.files = files.items;
    SCHED_OPTIONS.file_count = files.count;
}

static bool show(struct run *run, struct trace_index *trace)
{
    if (!trace->problem)
        trace_index_build(trace);
    if (trace->problem)
        return fail(&run->error, ERROR_FAILED, "the trace %s; record it again", trace->problem);
    if (!trace->started_ns)
        return fail(&run->error, ERROR_FAILED,
                    "there is no event, since the run or its recording ends before tracing began");
    return show_trace(run, &showing, trace);
}

static bool run_trace(struct run *run)
{
    CLEANUP(intern_free) struct intern_pool paths = {0};
    CLEANUP(trace_index_free) struct trace_index trace;
    trace_index_init(&trace);
    trace.stacks.list.shows_interpreter = showing.filter.shows_interpreter;
    showing.format = showing.format ?: is_json ? SHOW_JSON : SHOW_TEXT;
    is_quiet |= path_is_dash(collecting.record_path) && !output_path;
    const char *conflict = find_conflict_in_tracing(&run->line) ?: find_conflict_in_showing();
    if (conflict)
        return fail(&run->error, ERROR_USAGE, "%s", conflict);
    SCHED_OPTIONS.topics = ALL_TOPICS & ~omitted;
    if (SCHED_OPTIONS.call_trigger_ns || SCHED_OPTIONS.latency_trigger_ns)
        collecting.window_ns = collecting.window_ns
                                   ?: TRIGGER_WINDOW_NS + 2 * MAX(SCHED_OPTIONS.call_trigger_ns,
                                                                  SCHED_OPTIONS.latency_trigger_ns);
    guess_programs(run->line.command, &paths);
    return (!showing.is_live || terminal_is_there(&run->error)) && run_redirect(run, output_path) &&
           collect_trace(run, &collecting, is_quiet ? NULL : &trace) &&
           (is_quiet || show(run, &trace));
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "systrace",
        .synopsis = "systrace [OPTION]... [PID|NAME]...\n"
                    "       systrace [OPTION]... -- COMMAND [ARG]...\n"
                    "       systrace [OPTION]... --replay FILE",
        .summary =
            "Trace what every thread did, and who made it wait: in processes, a command or the\n"
            "whole system.",
        .options = options,
        .has_many_targets = true,
        .run = run_trace,
    };
    return tool_main(&tool, argc, argv);
}
