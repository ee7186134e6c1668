/* heap: the blocks that a process has from malloc, by size, class and arena. */

#include "libcore/base/input_file.h"
#include "libcore/instruments/heap/report/scan_report.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"
#include "tools/common/heap_target.h"
#include "tools/heap/screen.h"

enum { MAX_SAVED_REPORT_MIB = 1024 };

static struct scan_style style;
static struct heap_baseline baseline;
static struct scan_context context;
static const char *saved_path;
static bool json, live, wide, checks;

static bool parse_addresses(const char *text, UNUSED void *value, struct error *error)
{
    style.addresses = text ?: "all";
    return *style.addresses || fail(error, ERROR_USAGE, "the pattern is empty; give one, or all");
}

static const struct tool_option options[] = {
    {0, "addresses", "[=WHICH]", parse_addresses, NULL,
     "list the blocks: all, or of a class, size or caller"},
    {0, "diff", "SAVED", option_text, &saved_path,
     "list changes since SAVED, an earlier --json output"},
    {0, "check", NULL, option_flag, &checks,
     "only check the heap and its guard bytes; fail if damaged"},
    {0, "all", NULL, option_flag, &style.lists_all, "list every row, and in JSON every stack"},
    {'w', "wide", NULL, option_flag, &wide, "do not shorten lines to fit the terminal"},
    {0, "json", NULL, option_flag, &json, "print the report as JSON"},
    {0, "live", NULL, option_flag, &live, "browse the blocks in a full-screen view"},
    {0},
};

static void write_report(struct buffer *out, const struct heap_scan *scan)
{
    if (checks && json) {
        scan_begin_json(out, scan);
        json_end_line(out);
    } else if (checks) {
        scan_write_header(out, scan);
    } else if (saved_path && json) {
        heap_write_changes_json(out, &baseline, scan);
    } else if (saved_path) {
        heap_write_changes_text(out, &baseline, scan, &style);
    } else {
        (json ? heap_write_json : heap_write_text)(out, scan, &style);
    }
}

static void print_scan(void *owner, void *result)
{
    struct run *run = owner;
    struct heap_scan *scan = result;
    scan_context_apply(&context, scan);
    run->error = scan->error;
    if (!scan->error.kind) {
        write_report(&run->out, scan);
        run->status = checks && (scan->heap.damages.count || scan->is_corrupt);
    }
    heap_scan_free(result);
    loop_quit(run->loop);
}

static bool read_baseline(pid_t pid, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error reason;
    if (!input_file_read(saved_path, MAX_SAVED_REPORT_MIB, &text, error))
        return false;
    if (!heap_baseline_read(&baseline, &text, &reason))
        return fail(error, ERROR_FAILED, "%s: %s; save one with heap --json PID", saved_path,
                    reason.text);
    if (baseline.pid != pid)
        run_notice("%s is of another process, %d", saved_path, baseline.pid);
    return true;
}

/* As on macOS, the pattern may be a word of its own: after the process, or before a pid. */
static bool check_usage(struct command_line *line, struct error *error)
{
    if (style.addresses && line->operand_count == 2) {
        const bool comes_first =
            strcmp(line->operands[0], "all") == 0 ||
            (target_is_name(line->operands[0]) && !target_is_name(line->operands[1]));
        style.addresses = line->operands[!comes_first];
        line->operands[0] = line->operands[comes_first];
        line->operand_count = 1;
    }
    if (line->command || line->operand_count > 1)
        return fail(error, ERROR_USAGE, "give one running process, by pid or name");
    if (!!style.addresses + !!saved_path + checks + live > 1 || (live && json))
        return fail(error, ERROR_USAGE,
                    "those are different reports; choose --addresses, --diff, --check or --live");
    return true;
}

static bool count_blocks(struct run *run)
{
    if (!check_usage(&run->line, &run->error) ||
        !run_open_heap_target(run, context.note, sizeof context.note))
        return false;
    const struct process_label *process = &run_target(run)->process;
    style.width = wide ? UNLIMITED_WIDTH : run_width(run);
    if (live)
        return run_view(run, heap_screen_open(run->loop, process, &context), &context.failure);
    return (!saved_path || read_baseline(process->id.pid, &run->error)) &&
           run_job(run, heap_scanner_start(run->loop, process, (struct scan_options){0}, print_scan,
                                           run));
}

int main(int argc, char **argv)
{
    static const struct tool tool = {
        .name = "heap",
        .synopsis = "heap [OPTION]... PID|NAME",
        .summary = "Count the blocks that a process has from malloc, by arena, size and class.\n"
                   "It is paused while its memory is copied.",
        .options = options,
        .run = count_blocks,
    };
    return tool_main(&tool, argc, argv);
}
