/* prof diff: what got slower or faster. */

#include "libcore/profile/report/report.h"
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
    STACK_FILTER_OPTIONS(shape.filter),
    INLINE_OPTION(shape.filter),
    SYMBOL_OPTIONS(load_options.search),
    {0},
};

struct side {
    struct loaded_profile *loaded;
    struct profile profile;
    struct call_tree tree;
};

static void side_free(struct side *side)
{
    call_tree_free(&side->tree);
    profile_free(&side->profile);
    loaded_profile_free(side->loaded);
}

static void print_warnings(struct run *run, const struct side *side, const char *path)
{
    const struct sample_log *log = &side->loaded->log;
    const double lost = (double)side->profile.lost;
    const double missing =
        100 - prof_reached_percent(log) + 100 * lost / MAX(lost + (double)side->profile.samples, 1);
    AUTO_BUFFER struct buffer notes = {0};
    prof_list_notes(&notes, log);
    for (char *rest = buffer_text(&notes), *note;
         !side->loaded->is_cut && (note = strsep(&rest, "\n")) && *note;)
        run_notice("%s: %s", path, note);
    if (lost > 0)
        run_notice("%s has lost samples, and so looks faster than it was", path);
    if (limit >= 0 && (side->loaded->is_cut || missing > MAX(limit, 1))) {
        run_notice("too much of %s is missing to tell whether anything rose by %g%%", path, limit);
        run->status = 1;
    }
}

static bool read_side(struct run *run, struct side *side, const char *path)
{
    if (!load_profile(run, side->loaded, path) ||
        !check_range(&shape.filter, &side->loaded->log, &run->error))
        return false;
    side->profile = sample_log_profile(&side->loaded->log, shape.filter.range, false);
    struct profile_source source =
        loaded_profile_source(side->loaded, &side->profile, &shape.filter);
    source.goes_by_name = true;
    side->tree =
        call_tree_by_levels(&source, &(struct levels){.items = {LEVEL_FUNCTION}, .count = 1});
    print_warnings(run, side, path);
    return side->tree.nodes.count ||
           fail(&run->error, ERROR_FAILED, "%s has no sample to compare", path);
}

static bool compare(struct run *run)
{
    CLEANUP(side_free) struct side before = {.loaded = loaded_profile_new(&load_options)};
    CLEANUP(side_free) struct side after = {.loaded = loaded_profile_new(&load_options)};
    CLEANUP(comparison_free) struct comparison comparison = {0};
    if (run->line.operand_count != 2 || run->line.command)
        return fail(&run->error, ERROR_USAGE, "give two files, the earlier first; see --help");
    if (!read_side(run, &before, run->line.operands[0]) ||
        !read_side(run, &after, run->line.operands[1]) ||
        !comparison_build(&comparison, &before.tree, &after.tree, by_shares, &run->error))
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
