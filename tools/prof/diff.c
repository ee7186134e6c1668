/* prof diff: what got slower or faster. */

#include "tools/prof/commands.h"

static struct loaded_profile_options load_options;
static struct tree_shape shape;
static double limit = -1;
static bool by_shares, is_json;

static bool parse_limit(const char *text, void *value, struct error *error)
{
    char *end;
    const double number = *(double *)value = strtod(text, &end);
    return (end > text && (!*end || strcmp(end, "%") == 0) && number >= 0) ||
           fail(error, ERROR_USAGE, "'%s' is not a percentage; give a number from 0", text);
}

static const struct tool_option options[] = {
    {0, "fail-above", "PERCENT", parse_limit, &limit, "fail if anything surely rose by more"},
    {0, "shares", NULL, option_flag, &by_shares, "compare shares, for runs of unequal work"},
    {0, "json", NULL, option_flag, &is_json, "write JSON"},
    SAMPLE_FILTER_OPTIONS(shape.filter),
    NATIVE_OPTION(shape.filter.shows_interpreter),
    STACK_FILTER_OPTIONS(shape.filter),
    INLINE_OPTION(shape.filter),
    SYMBOL_OPTIONS(load_options.search),
    {0},
};

static void print_warnings(struct run *run, const struct loaded_profile *loaded, const char *path)
{
    const struct sample_log *log = &loaded->log;
    const double lost = (double)loaded->profile.lost;
    const double missing = 100 - prof_reached_percent(log) +
                           100 * lost / MAX(lost + (double)loaded->profile.samples, 1);
    AUTO_BUFFER struct buffer notes = {0};
    prof_list_notes(&notes, log);
    for (char *rest = buffer_text(&notes), *note;
         !loaded->is_cut && (note = strsep(&rest, "\n")) && *note;)
        run_notice("%s: %s", path, note);
    if (lost > 0)
        run_notice("%s has lost samples, and so looks faster than it was", path);
    if (limit >= 0 && (loaded->is_cut || missing > MAX(limit, 1))) {
        run_notice("too much of %s is missing to tell whether anything rose by %g%%", path, limit);
        run->status = 1;
    }
}

static bool read_side(struct run *run, struct loaded_profile *loaded, const char *path,
                      struct call_tree *tree)
{
    if (!load_profile(run, loaded, path, shape.filter.range))
        return false;
    struct profile_source source = loaded_profile_select(loaded, &shape.filter, false).source;
    source.goes_by_name = true;
    *tree = call_tree_by_levels(&source, &(struct levels){.items = {LEVEL_FUNCTION}, .count = 1});
    print_warnings(run, loaded, path);
    return tree->nodes.count ||
           fail(&run->error, ERROR_FAILED, "%s has no sample to compare", path);
}

static bool compare(struct run *run)
{
    AUTO_LOADED_PROFILE struct loaded_profile *earlier = loaded_profile_new(&load_options);
    AUTO_LOADED_PROFILE struct loaded_profile *later = loaded_profile_new(&load_options);
    AUTO_CALL_TREE struct call_tree before = {0};
    AUTO_CALL_TREE struct call_tree after = {0};
    CLEANUP(comparison_free) struct comparison comparison = {0};
    if (run->line.operand_count != 2 || run->line.command)
        return fail(&run->error, ERROR_USAGE, "give two files, the earlier first; see --help");
    if (!read_side(run, earlier, run->line.operands[0], &before) ||
        !read_side(run, later, run->line.operands[1], &after) ||
        !comparison_build(&comparison, &before, &after, by_shares, &run->error))
        return false;
    comparison_write(&run->out, &comparison, limit, run_width(run), is_json);
    const struct difference *regression =
        limit >= 0 ? comparison_regression(&comparison, limit) : NULL;
    if (!regression)
        return true;
    run_flush(run);
    run_notice("%s rose by %.1f%% +- %.1f%% of all that was before, which is above %g%%",
               regression == &comparison.all ? "the whole" : CONTAINER_OF(regression, struct function_change, self)->function->short_name ?: "???",
               comparison_percent(&comparison, regression->after - regression->before),
               comparison_percent(&comparison, regression->error), limit);
    run->status = 1;
    return true;
}

const struct tool diff_command = {
    .name = "diff",
    .synopsis = "prof diff [OPTION]... BEFORE AFTER",
    .summary = "Rank what got slower or faster, with the sampling error.",
    .options = options,
    .takes_files = true,
    .run = compare,
};
