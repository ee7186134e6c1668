/* probe: prints, counts and times the hits of probes in running programs and the kernel. */

#include <unistd.h>

#include "libcore/instruments/probe/public.h"
#include "tools/common/tree_options.h"
#include "tools/probe/command.h"
#include "tui/terminal.h"

#define CALL_SOURCES "uprobes preload"

static struct probe_command command = {.follow.request.stream_type = STREAM_HITS,
                                       .follow.request.source = &probe_source,
                                       .call_source = CALLS_BY_EITHER};
static const char *output_path;
static bool is_listing;

static bool parse_condition(const char *text, void *value, struct error *error)
{
    return condition_parse(value, text, error);
}

static bool parse_fields(const char *text, void *value, struct error *error)
{
    return field_list_parse(value, text, error);
}

static bool parse_keys(const char *text, void *value, struct error *error)
{
    struct field_list *keys = value;
    if (!field_list_parse(keys, text, error))
        return false;
    for (size_t i = 0; i < keys->count; i++)
        if (keys->items[i].kind == FIELD_ARGUMENTS)
            return fail(error, ERROR_USAGE, "args is no key; name one of them, like arg0");
    return true;
}

static bool parse_value(const char *text, void *value, struct error *error)
{
    struct field_list *values = value;
    const struct field *field = values->items;
    if (!field_list_parse(values, text, error))
        return false;
    if (values->count > 1)
        return fail(error, ERROR_USAGE, "there can be only one value; ask twice");
    return (field->kind == FIELD_ARGUMENT
                ? field->cast != CAST_TEXT
                : field->kind == FIELD_RETVAL || field->kind == FIELD_ELAPSED ||
                      field->kind == FIELD_CPU) ||
           fail(error, ERROR_USAGE, "'%s' is no amount; give an argument, retval or elapsed", text);
}

static bool parse_source(const char *text, void *value, struct error *error)
{
    return option_pick(text, "source", CALL_SOURCES, value, error);
}

static const struct tool_option options[] = {
    {'l', "list", NULL, option_flag, &is_listing,
     "list the probes that match, with their arguments"},
    {0, "where", "TEST", parse_condition, &command.condition,
     "only such hits: arg0 > 4K and process == \"sh\""},
    {0, "fields", "FIELD,...", parse_fields, &command.fields, "print these fields for each hit",
     FIELD_NAMES},
    {0, "stack", NULL, option_flag, &command.with_stacks,
     "print each hit's stack, or with --by count by stack"},
    NATIVE_OPTION(command.shows_interpreter),
    {0, "by", "FIELD,...", parse_keys, &command.grouping.keys, "count the hits by these keys",
     FIELD_NAMES},
    {0, "value", "FIELD", parse_value, &command.values,
     "show the sum, minimum, average and maximum of FIELD"},
    {0, "histogram", NULL, option_flag, &command.grouping.has_histograms,
     "show a histogram of the --value field"},
    {0, "calls", "PATTERN", option_pattern, &command.calls,
     "build the exact call graph of [MODULE:]FUNCTION"},
    {0, "source", "NAME", parse_source, &command.call_source,
     "how --calls collects: uprobes or preload", CALL_SOURCES},
    {0, "record", "FILE", option_text, &command.record_path,
     "save the --calls graph for prof; - is stdout"},
    {0, "everywhere", NULL, option_flag, &command.follow.request.probes.attaches_everywhere,
     "probe user code in all processes, to cover children"},
    {'t', "time", "SECONDS", option_duration, &command.follow.request.duration_ns,
     "stop after SECONDS"},
    {0, "sort", "KEY", option_text, &command.order, "sort by column KEY"},
    {0, "rows", "N", option_count, &command.rows, "print only the first N rows"},
    {0, "format", "NAME", option_format, &command.format,
     "text or json; with --calls, also prof's formats", FORMAT_NAMES},
    {0, "json", NULL, option_format, &command.format, "the same as --format json"},
    {0, "live", NULL, option_flag, &command.is_live, "show a full-screen table"},
    {'o', "output", "FILE", option_text, &output_path,
     "write to FILE, separate from the command's output"},
    SYMBOL_OPTIONS(command.search),
    {'v', "verbose", NULL, option_flag, &command.follow.verbose,
     "say on stderr when the probes are attached"},
    {0},
};

/* The first operand is a descriptor, and so is any other with two colons. The rest are targets. */
static bool take_descriptors(struct command_line *line, struct error *error)
{
    size_t kept = 0;
    vec_each (pattern, &command.calls)
        if (!descriptor_parse_calls(vec_push(&command.catalog.descriptors, (struct descriptor){0}),
                                    *pattern, error))
            return false;
    for (size_t i = 0; i < line->operand_count; i++) {
        char *operand = line->operands[i];
        const bool is_first = !command.catalog.descriptors.count && target_is_name(operand);
        if (command.calls.count || (!is_first && strchr(operand, ':') == strrchr(operand, ':')))
            line->operands[kept++] = operand;
        else if (!descriptor_parse(vec_push(&command.catalog.descriptors, (struct descriptor){0}),
                                   operand, error))
            return false;
    }
    line->operand_count = kept;
    if (is_listing && !command.catalog.descriptors.count)
        descriptor_parse(vec_push(&command.catalog.descriptors, (struct descriptor){0}), "", error);
    return command.catalog.descriptors.count ||
           fail(error, ERROR_USAGE, "which probe? Give one like syscall::openat:entry; see --help");
}

static const char *find_conflict(void)
{
    const bool is_grouped = command.grouping.keys.count || command.values.count,
               counts_calls = command.calls.count;
    const bool asks =
        is_grouped || command.condition.text || command.fields.count || command.with_stacks;
    if (is_listing + counts_calls + asks > 1 || (is_listing && command.is_live))
        return "-l, --calls and the options of a question exclude each other; choose one";
    if (!counts_calls && (format_is_export(command.format) || command.record_path ||
                          command.call_source != CALLS_BY_EITHER))
        return "that format, --record and --source go with --calls";
    if (command.fields.count && (is_grouped || command.is_live))
        return "--fields is for lines, and --by, --value and --live for a table; choose one";
    if (command.grouping.has_histograms && !command.values.count)
        return "a histogram of what? Add --value, as in --value elapsed";
    if ((command.order || command.rows) && !is_grouped && !counts_calls && !command.is_live)
        return "--sort and --rows are for a table; add --by";
    if (command.is_live && (command.format || output_path))
        return "--live takes no format or file";
    if (paths_are_one_file(output_path, command.record_path))
        return "that would overwrite the recording; choose another file";
    const bool is_binary = probe_command_output(&command) == OUTPUT_TO_STDERR ||
                           (command.format == FORMAT_PPROF && !output_path);
    if (probe_command_output(&command) == OUTPUT_TO_STDERR &&
        (command.format || output_path || command.is_live))
        return "with the recording on stdout nothing else is shown; record to a file";
    return is_binary && isatty(STDOUT_FILENO)
               ? "that is nothing for a terminal; pipe it, or give a file"
               : NULL;
}

static bool probe(struct run *run)
{
    if (find_conflict())
        return fail(&run->error, ERROR_USAGE, "%s", find_conflict());
    command.run = run;
    const bool succeeded = take_descriptors(&run->line, &run->error) &&
                           (!command.is_live || terminal_is_there(&run->error)) &&
                           run_redirect(run, output_path) &&
                           (is_listing            ? probe_command_list
                            : command.calls.count ? probe_command_count_calls
                                                  : probe_command_trace)(&command);
    job_stop(command.catalog_job);
    return succeeded;
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "probe",
        .synopsis = "probe [OPTION]... DESCRIPTOR... [PID|NAME]... [-- COMMAND [ARG]...]\n"
                    "       probe [OPTION]... --calls PATTERN [PID|NAME]... [-- COMMAND [ARG]...]\n"
                    "       probe -l [DESCRIPTOR]... [PID|NAME]... [-- COMMAND]",
        .summary = "Print, count and time the hits of probes. A descriptor is\n"
                   "provider:module:function:name, as in pid:libc.so.6:malloc:entry.",
        .options = options,
        .has_many_targets = true,
        .run = probe,
    };
    return tool_main(&tool, argc, argv);
}
