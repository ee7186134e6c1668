/* vmmap: what each region of a process's memory is, how much of it is in use, and what changed. */

#include "libcore/base/input_file.h"
#include "libcore/instruments/vm/report/report.h"
#include "libcore/report/layout.h"
#include "tools/common/tool.h"
#include "tools/vmmap/screen.h"

enum { MAX_SAVED_REPORT_MIB = 1024 };

static struct region_style style;
static struct region_scan_options scan_options;
static const char *saved_path;
static int64_t watch_ns;
static bool json, live, wide;

static const struct tool_option options[] = {
    {0, "summary", NULL, option_flag, &style.summary_only, "print only the totals by type"},
    {0, "interleaved", NULL, option_flag, &style.interleaved, "list all regions in one table"},
    {0, "sortBySize", NULL, option_flag, &style.by_size, "list the largest regions first"},
    {0, "noCoalesce", NULL, option_flag, &style.keeps_apart,
     "do not merge adjacent regions that look the same"},
    {0, "pages", NULL, option_flag, &style.in_pages, "count pages, not bytes"},
    {'w', "wide", NULL, option_flag, &wide, "do not shorten lines to fit the terminal"},
    {0, "shared", NULL, option_flag, &scan_options.finds_sharers,
     "show which other processes map each shared region"},
    {0, "diff", "SAVED", option_text, &saved_path,
     "list changes since SAVED, an earlier --json output"},
    {0, "watch", "SECONDS", option_duration, &watch_ns, "list the changes every SECONDS"},
    {0, "json", NULL, option_flag, &json, "print the report as JSON"},
    {0, "live", NULL, option_flag, &live, "show the regions in a full-screen view"},
    {0},
};

struct printer {
    struct run *run;
    struct job *job;
    struct region_baseline baseline; /* without regions until there has been a look */
    bool has_looked;
};

static void print_changes(struct printer *printer, const struct region_scan *scan)
{
    struct buffer *out = &printer->run->out;
    struct region_comparison comparison = {.before = &printer->baseline,
                                           .after = scan,
                                           .changes =
                                               regions_compare(&printer->baseline.map, &scan->map)};
    if (json) {
        changes_write_json(out, &comparison);
    } else if (comparison.changes.count || !printer->has_looked) {
        changes_write_text(out, &comparison, &style);
        buffer_add_text(out, watch_ns ? "\n" : "");
    }
    vec_free(&comparison.changes);
}

static void compare(struct printer *printer, struct region_scan *scan)
{
    if (!printer->has_looked)
        vec_each (warning, &scan->warnings)
            run_notice("%s", *warning);
    if (printer->baseline.map.regions.count) {
        print_changes(printer, scan);
    } else if (!json) {
        buffer_printf(&printer->run->out, "==== Watching process %d: ", scan->process.id.pid);
        regions_describe(&printer->run->out, &scan->summary.total);
        buffer_add_text(&printer->run->out, "\n\n");
    }
    region_baseline_renew(&printer->baseline, scan);
    printer->has_looked = true;
}

static void print_scan(void *owner, void *message)
{
    struct printer *printer = owner;
    struct run *run = printer->run;
    struct region_scan *scan = message;
    const enum error_kind failure = scan->error.kind;
    run->error = scan->error;
    style.width = wide ? UNLIMITED_WIDTH : run_width(run);
    if (failure == ERROR_GONE && printer->has_looked)
        run->error.kind = ERROR_NONE;
    else if (!failure && (saved_path || watch_ns))
        compare(printer, scan);
    else if ((!failure || failure == ERROR_BLOCKED) && json)
        regions_write_json(&run->out, scan, &style);
    else if (!failure || failure == ERROR_BLOCKED)
        regions_write_text(&run->out, scan, &style);
    run_flush(run);
    if (failure || !watch_ns)
        loop_quit(run->loop);
    else
        job_ask_after(printer->job, watch_ns);
    region_scan_free(scan);
}

static bool read_baseline(struct region_baseline *baseline, pid_t pid, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error reason;
    if (!input_file_read(saved_path, MAX_SAVED_REPORT_MIB, &text, error))
        return false;
    if (!region_baseline_read(baseline, &text, &reason))
        return fail(error, ERROR_FAILED, "%s: %s; save one with vmmap --json PID", saved_path,
                    reason.text);
    if (baseline->pid != pid)
        run_notice("%s is of process %d, so its addresses may mean nothing in %d", saved_path,
                   baseline->pid, pid);
    return true;
}

static void end_watch(void *context)
{
    const struct printer *printer = context;
    if (printer->has_looked)
        loop_quit(printer->run->loop);
}

static bool print(struct run *run, const struct target *target)
{
    struct printer printer = {.run = run};
    if (!saved_path || read_baseline(&printer.baseline, target->process.id.pid, &run->error)) {
        struct watch *exit = watch_ns ? loop_on_readable(run->loop, target->pidfd,
                                                         (struct callback){end_watch, &printer})
                                      : NULL;
        printer.job =
            region_scanner_start(run->loop, &target->process, scan_options, print_scan, &printer);
        run_job(run, printer.job);
        loop_cancel(&exit);
    }
    region_map_free(&printer.baseline.map);
    return !run->error.kind;
}

static bool check_usage(const struct command_line *line, struct error *error)
{
    const bool compares = saved_path || watch_ns;
    scan_options.has_address = line->operand_count == 2;
    if ((line->command && !watch_ns && !live) || line->operand_count > 2)
        return fail(error, ERROR_USAGE,
                    "give one running process, by pid or name; a command needs --watch or --live");
    if (scan_options.has_address &&
        !option_address(line->operands[1], &scan_options.address, error))
        return false;
    if (live && json)
        return fail(error, ERROR_USAGE, "--live excludes --json; choose one");
    if (live + compares + (scan_options.has_address || scan_options.finds_sharers) +
            (style.summary_only && !live) >
        1)
        return fail(error, ERROR_USAGE,
                    "those are different reports; choose --live, --summary, --diff or --watch, or "
                    "--shared or an address");
    return true;
}

static bool map(struct run *run)
{
    if (!check_usage(&run->line, &run->error) ||
        !run_open_target(run, run->line.operand_count, live))
        return false;
    struct target *target = run_target(run);
    struct error failure = {0};
    target_start(target);
    return live ? run_view(run, regions_open(run->loop, &target->process, &failure), &failure)
                : print(run, target);
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "vmmap",
        .synopsis = "vmmap [OPTION]... PID|NAME [ADDRESS]\n"
                    "       vmmap --watch SECONDS|--live -- COMMAND [ARG]...",
        .summary = "List the memory regions of a process, with what each is, and totals by type;\n"
                   "or say what is at an address, or what has changed.",
        .options = options,
        .run = map,
    };
    return tool_main(&tool, argc, argv);
}
