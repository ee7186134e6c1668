/* ptop: a process monitor that works on a hung machine, and says why it is hung. */

#include <unistd.h>

#include "libcore/base/parse.h"
#include "libcore/instruments/tasks/report/process_columns.h"
#include "libcore/linux/proc/users.h"
#include "libcore/process/lookup.h"
#include "tools/ptop/batch.h"
#include "tools/ptop/processes.h"
#include "tools/ptop/why.h"

/* Options that stand for settings are kept as text, and applied after any saved ones. */
static struct choice {
    const char *setting, *text;
} columns = {"columns"}, first_sort = {"sort"}, second_sort = {"second_sort"}, grouping = {"group"},
  counting = {"counters"}, interval = {"interval"}, threads = {"threads"}, tree = {"tree"};

static struct monitor monitor;
static struct batch batch;
static VEC(const char *) wanted;
static const char *user, *why;
static bool prints, json, csv, live, stuck;

static bool parse_choice(const char *text, void *value, struct error *error)
{
    struct choice *choice = value;
    struct settings trial = settings_default();
    choice->text = text ?: "yes";
    return settings_set(&trial, choice->setting, choice->text, error);
}

static bool parse_pid(const char *text, UNUSED void *value, UNUSED struct error *error)
{
    vec_push(&wanted, text);
    return true;
}

/* Apple's -l takes 0 for no limit. */
static bool parse_samples(const char *text, void *value, struct error *error)
{
    prints = true;
    return parse_integer(text, 0, 0, value) || option_count(text, value, error);
}

static const struct tool_option options[] = {
    {'b', "batch", NULL, option_flag, &prints, "print plain text instead of the full-screen view"},
    {'n', "iterations", "N", option_count, &batch.refreshes, "stop after N refreshes"},
    {'l', NULL, "N", parse_samples, &batch.refreshes, "the same as -b -n N; 0 for no limit"},
    {'d', "delay", "SECONDS", parse_choice, &interval, "time between refreshes (default 1)"},
    {'s', NULL, "SECONDS", parse_choice, &interval, "the same as -d"},
    {'p', "pid", "PID,...", parse_pid, NULL, "list only these processes, by pid or name"},
    {'u', "user", "USER", option_text, &user, "list only this user's processes"},
    {'o', "sort", "KEY", parse_choice, &first_sort,
     "sort by column KEY (default cpu); -KEY is ascending", .columns = &process_schema},
    {'O', "second-sort", "KEY", parse_choice, &second_sort,
     "break ties by column KEY (default time)", .columns = &process_schema},
    {'H', "threads", NULL, parse_choice, &threads, "list threads instead of processes"},
    {0, "columns", "KEY,...", parse_choice, &columns, "show these columns",
     .columns = &process_schema},
    {0, "stats", "KEY,...", parse_choice, &columns, "the same as --columns",
     .columns = &process_schema},
    {0, "counters", "HOW", parse_choice, &counting,
     "counters: absolute (default), interval or launch", "absolute interval launch"},
    {0, "rows", "N", option_count, &batch.rows, "print only the first N rows"},
    {0, "tree", NULL, parse_choice, &tree, "show parents and children as a tree"},
    {0, "group", "KEY", parse_choice, &grouping, "show totals by name, user or cgroup",
     "name user cgroup"},
    {0, "stuck", NULL, option_flag, &stuck, "say what is stuck, and why"},
    {0, "why", "PID", option_text, &why, "say why one process is stuck"},
    {0, "json", NULL, option_flag, &json, "print a JSON object for each refresh"},
    {0, "csv", NULL, option_flag, &csv, "print a CSV line for each row"},
    {0, "live", NULL, option_flag, &live, "show the full-screen view"},
    {0, "record", "FILE", option_text, &monitor.record_path,
     "save a recording, limited by -p and -u; - is stdout"},
    {0, "replay", "FILE", option_text, &monitor.replay_path, "show a recording; - is stdin"},
    {0},
};

static bool check_options(struct run *run)
{
    const bool records_to_stdout = path_is_dash(monitor.record_path);
    const bool must_print = prints || json || csv || records_to_stdout;
    const char *problem =
        run->line.operand_count || run->line.command ? "processes are chosen with -p; see --help"
        : json && csv                                ? "--json excludes --csv; choose one"
        : live && must_print                         ? "--live prints nothing; drop one of them"
        : records_to_stdout && (json || csv)         ? "stdout cannot take both; record to a file"
        : monitor.record_path && monitor.replay_path ? "--record excludes --replay; choose one"
        : stuck && why                               ? "--stuck excludes --why; choose one"
        : (stuck || why) && (csv || monitor.record_path || monitor.replay_path)
            ? "--stuck and --why look at the present, as text or JSON; drop the other option"
            : NULL;
    if (problem)
        return fail(&run->error, ERROR_USAGE, "%s", problem);
    live |= !must_print && !stuck && !why && isatty(STDOUT_FILENO);
    batch.format = records_to_stdout ? BATCH_SILENT
                   : json            ? BATCH_JSON
                   : csv             ? BATCH_CSV
                                     : BATCH_TEXT;
    batch.has_chosen_columns = columns.text;
    return true;
}

/* Those of a recording need not be running. */
static bool add_to_scope(struct list_scope *scope, const char *word, struct error *error)
{
    int64_t pid;
    if (monitor.replay_path && parse_integer(word, 1, INT32_MAX, &pid))
        return map_put(&scope->pids, (uint64_t)pid);
    if (monitor.replay_path)
        return fail(error, ERROR_USAGE, "'%s' is not a pid, as a replay needs", word);

    CLEANUP(process_labels_free) struct process_labels found = {0};
    if (!processes_find(&found, word, true, error))
        return false;
    vec_each (process, &found.items)
        map_put(&scope->pids, (uint64_t)process->id.pid);
    return true;
}

static bool find_scope(struct list_scope *scope, struct error *error)
{
    vec_each (list, &wanted) {
        AUTO_FREE char *copy = alloc_text(*list);
        for (char *rest = copy, *word; (word = strsep(&rest, ","));)
            if (!add_to_scope(scope, word, error))
                return false;
    }
    scope->has_user = user;
    return !user || users_parse(user, &scope->uid, error);
}

/* Saved settings are the view's alone, so that they cannot change what a script gets. */
static struct settings find_settings(struct error *settings_error)
{
    const struct choice *const choices[] = {&columns,  &first_sort, &second_sort, &grouping,
                                            &counting, &interval,   &threads,     &tree};
    struct settings settings = settings_default();
    if (live)
        settings_load(&settings, settings_error);
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (choices[i]->text)
            settings_set(&settings, choices[i]->setting, choices[i]->text, &(struct error){0});
    if (threads.text && !columns.text)
        list_style_show_tid(&settings.style.columns, true);
    return settings;
}

static bool explain(struct run *run)
{
    CLEANUP(process_labels_free) struct process_labels found = {0};
    if (why && !processes_find(&found, why, false, &run->error))
        return false;
    const struct process_label *process = why ? found.items.items : &(struct process_label){0};
    if (live)
        run_survive_shortages();
    return live ? run_show(run, why_open(run->loop, process)) : batch_explain(run, process, json);
}

static bool watch(struct run *run, struct list_scope *scope)
{
    struct error settings_error = {0};
    const struct settings settings = find_settings(&settings_error);
    monitor.loop = run->loop;
    monitor.scope = scope;
    monitor.is_live_view = live;
    monitor.request.interval_ns = settings.interval_ns;
    monitor.request.needs = list_style_needs(&settings.style);
    monitor.survives_shortages =
        batch.refreshes != 1 && !monitor.replay_path && run_survive_shortages();
    const bool ran =
        live ? monitor_start(&monitor, &run->error) &&
                   run_show_with(run, processes_open(&monitor, &settings, scope, batch.refreshes),
                                 &settings_error)
             : batch_print(run, &monitor, &settings, scope, &batch);
    if (!monitor_stop(&monitor, run->file.has_failed, &run->error) || !ran)
        return false;
    if (monitor.replay_path && monitor.failure.kind == ERROR_GONE)
        run_notice("%s", monitor.failure.text);
    else if (monitor.replay_path && monitor.failure.kind)
        return fail(&run->error, ERROR_FAILED, "%s", monitor.failure.text);
    return true;
}

static bool top(struct run *run)
{
    static struct list_scope scope;
    return check_options(run) &&
           (stuck || why ? explain(run) : find_scope(&scope, &run->error) && watch(run, &scope));
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "ptop",
        .synopsis = "ptop [OPTION]...\n       ptop --stuck | --why PID",
        .summary = "Show the processes and the machine, and say what is stuck and why.",
        .options = options,
        .has_no_operands = true,
        .run = top,
    };
    return tool_main(&tool, argc, argv);
}
