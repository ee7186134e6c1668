/* prof report and prof export. */

#include <inttypes.h>
#include <unistd.h>

#include "tools/common/export.h"
#include "tools/prof/browser.h"
#include "tools/prof/commands.h"

static struct loaded_profile_options load_options;
static struct prof_view_options view_options;
static enum format format = FORMATS;
static pattern_list centre;
static const char *output_path;
static bool is_live, has_long_names;

static bool parse_levels(const char *text, void *value, struct error *error)
{
    return levels_parse(value, text, error);
}

/* clang-format off */
#define SHARED_OPTIONS                                                                                          \
    {0, "format", "NAME", option_format, &format, "text, json, folded, speedscope, svg or pprof",                   \
     FORMAT_NAMES},                                                                                             \
    {'o', "output", "FILE", option_text, &output_path, "write to a file"},                                      \
    SAMPLE_FILTER_OPTIONS(view_options.shape.filter),                                                                           \
    NATIVE_OPTION(view_options.shape.filter.shows_interpreter),                                                         \
    TREE_OPTIONS(view_options.shape),                                                                                   \
    INLINE_OPTION(view_options.shape.filter),                                                                             \
    {0, "long-names", NULL, option_flag, &has_long_names, "keep long template arguments in exports"},           \
    SYMBOL_OPTIONS(load_options.search)
/* clang-format on */

static const struct tool_option report_options[] = {
    {0, "live", NULL, option_flag, &is_live, "browse the profile in a full-screen view"},
    {0, "by", "LEVEL,...", parse_levels, &view_options.levels,
     "cpu,process,thread,module,function,line,instruction",
     "cpu process thread module function line instruction"},
    {0, "tree", NULL, option_flag, &view_options.is_tree, "print the call tree"},
    {0, "merge", NULL, option_flag, &view_options.merges_threads,
     "merge all threads into one tree"},
    {0, "callers", "FUNCTION", option_pattern, &centre,
     "print the callers and callees of FUNCTION"},
    {0, "timeline", NULL, option_flag, &view_options.is_timeline,
     "show threads over time, or CPUs with --by cpu"},
    {0, "json", NULL, option_format, &format, "the same as --format json"},
    SHARED_OPTIONS,
    CODE_OPTIONS(load_options),
    {0},
};

static const struct tool_option export_options[] = {SHARED_OPTIONS, {0}};

static void write_page(struct buffer *out, const struct prof_report *report)
{
    const struct profile_source *source = &report->source;
    if (view_options.is_timeline) {
        AUTO_TIMELINE struct timeline timeline = timeline_build(
            report->log, source->filter, levels_have(&view_options.levels, LEVEL_CPU));
        timeline_write(out, report, &timeline);
        return;
    }
    AUTO_CALL_TREE struct call_tree tree =
        view_options.centre ? call_tree_around(source, view_options.centre)
        : view_options.is_tree
            ? call_tree_by_calls(source, view_options.shape.inverts, view_options.merges_threads)
            : call_tree_by_levels(source, &view_options.levels);
    call_tree_prune(&tree, report->prune_percent, PRUNE_AND_DROP);
    cost_tree_write(out, report, &tree,
                    view_options.centre          ? ARRANGED_AROUND
                    : !view_options.is_tree      ? ARRANGED_BY_LEVELS
                    : view_options.shape.inverts ? ARRANGED_BOTTOM_UP
                                                 : ARRANGED_TOP_DOWN);
}

static const char *find_conflict(void)
{
    const bool is_export = format_is_export(format);
    const int pages = view_options.is_tree + (centre.count > 0) +
                      (view_options.is_timeline || view_options.levels.count);
    if (pages > 1)
        return "give only one of --by, --tree, --callers and --timeline";
    if (is_export && (view_options.merges_threads || (pages && !view_options.is_tree)))
        return "that format holds stacks; it takes no --by, --merge, --callers or --timeline";
    if (is_live && (format != FORMAT_TEXT || output_path))
        return "--live takes no format or file";
    return format == FORMAT_PPROF && !output_path && isatty(STDOUT_FILENO)
               ? "pprof's format is nothing for a terminal; give --output"
               : NULL;
}

static bool show(struct run *run, enum format usual_format)
{
    const char *path = file_operand(run, 1);
    const struct stack_filter *filter = &view_options.shape.filter;
    AUTO_LOADED_PROFILE struct loaded_profile *loaded = loaded_profile_new(&load_options);
    format = format == FORMATS ? usual_format : format;
    view_options.is_tree |= view_options.shape.inverts || view_options.merges_threads;
    if (find_conflict())
        return fail(&run->error, ERROR_USAGE, "%s", find_conflict());
    view_options.levels = view_options.levels.count
                              ? view_options.levels
                              : (struct levels){.items = {LEVEL_FUNCTION}, .count = 1};
    if (!path || !redirect_apart(run, output_path, path) ||
        !load_profile(run, loaded, path, filter->range))
        return false;
    if (view_options.is_timeline && !loaded->log.started_ns)
        return fail(&run->error, ERROR_FAILED,
                    "counted calls and folded stacks have no times; give a recording");

    struct prof_report report =
        loaded_profile_select(loaded, filter, levels_have(&view_options.levels, LEVEL_CPU));
    report.prune_percent = view_options.shape.prune_percent;
    report.width = run_width(run);
    report.is_json = format == FORMAT_JSON;
    if (centre.count &&
        !(view_options.centre = profile_heaviest_function(&report.source, &centre, false)))
        return fail(&run->error, ERROR_FAILED,
                    "no sample has a function '%s'; prof report lists them", centre.items[0]);
    if (is_live)
        return run_show(run, prof_browser_open(loaded, &view_options));
    if (format_is_export(format))
        export_write(&run->out, &report, format, &view_options.shape, has_long_names);
    else
        write_page(&run->out, &report);
    if (format_is_export(format) && loaded->profile.lost)
        run_notice("%" PRIu64 " perf records were lost, which this format cannot say",
                   loaded->profile.lost);
    return true;
}

static bool report(struct run *run)
{
    return show(run, FORMAT_TEXT);
}

static bool export(struct run *run)
{
    return show(run, FORMAT_FOLDED);
}

const struct tool report_command = {
    .name = "report",
    .synopsis = "prof report [OPTION]... [FILE]",
    .summary = "Show a recording, or folded stacks.",
    .options = report_options,
    .takes_files = true,
    .run = report,
};

const struct tool export_command = {
    .name = "export",
    .synopsis = "prof export [OPTION]... [FILE]",
    .summary = "Convert a recording to folded stacks, speedscope, SVG or pprof.",
    .options = export_options,
    .takes_files = true,
    .run = export,
};
