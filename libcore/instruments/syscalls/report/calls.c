#include "libcore/instruments/syscalls/report/calls.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/linux/syscall.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

struct failure {
    const char *name;
    uint64_t count;
};

static int compare_failures(const void *left, const void *right)
{
    const struct failure *a = left, *b = right;
    return COMPARE(b->count, a->count) ?: strcmp(a->name, b->name);
}

/* The most frequent first. Returns how many there are. */
static size_t list_failures(const struct call_row *row, struct failure *failures)
{
    struct failure unknown = {.name = "EUNKNOWN"};
    size_t count = 0;
    for (unsigned slot = 0; slot < ERRNO_SLOTS; slot++) {
        const char *name = errno_name(errno_of_slot(slot));
        if (!name)
            unknown.count += row->sum.failures[slot];
        else if (row->sum.failures[slot])
            failures[count++] = (struct failure){name, row->sum.failures[slot]};
    }
    if (unknown.count)
        failures[count++] = unknown;
    qsort(failures, count, sizeof *failures, compare_failures);
    return count;
}

static const char *describe_failures(const struct call_row *row)
{
    static struct buffer text;
    struct failure failures[ERRNO_SLOTS];
    const size_t count = list_failures(row, failures);
    text.size = 0;
    for (size_t i = 0; i < count; i++) {
        buffer_printf(&text, "%s%s", i ? " " : "", failures[i].name);
        if (count > 1)
            buffer_printf(&text, ":%" PRIu64, failures[i].count);
    }
    return buffer_text(&text);
}

#define ROW_TYPE struct call_row
GETTER(get_call, value_text(row->sum.name))
GETTER(get_count, value_unsigned(row->sum.count))
GETTER(get_recent, value_unsigned(row->recent_count))
GETTER(get_errors, value_unsigned(row->errors))
GETTER(get_time, value_if(row->timed, value_unsigned(row->sum.cpu_ns + row->sum.wait_ns)))
GETTER(get_cpu, value_if(row->timed, value_unsigned(row->sum.cpu_ns)))
GETTER(get_wait, value_if(row->timed, value_unsigned(row->sum.wait_ns)))
GETTER(get_p50, value_if(row->timed, value_unsigned(row->p50_ns)))
GETTER(get_p99, value_if(row->timed, value_unsigned(row->p99_ns)))
GETTER(get_max, value_if(row->timed, value_unsigned(row->sum.max_ns)))
GETTER(get_failures, value_text(describe_failures(row)))
#undef ROW_TYPE

static const struct column call_columns[] = {
    {"call", "CALL", "the kernel's name for the call", get_call, UNIT_TEXT, .width = 13,
     .flags = COLUMN_ROOMY},
    {"count", "COUNT", "calls that have returned", get_count, UNIT_COUNT, .width = 7},
    {"interval_count", "RECENT", "those of the last interval", get_recent, UNIT_COUNT, .width = 6,
     .drop = 5},
    {"errors", "ERRORS", "those that failed", get_errors, UNIT_COUNT, .drop = 2},
    {"total_ns", "TIME", "total time in the call", get_time, UNIT_DURATION, .width = 6,
     .flags = COLUMN_OPTIONAL},
    {"cpu_ns", "CPU", "total time in the call on a CPU", get_cpu, UNIT_DURATION, .width = 6,
     .drop = 1},
    {"wait_ns", "WAIT", "total time in the call off the CPU", get_wait, UNIT_DURATION, .width = 6,
     .drop = 1},
    {"p50_ns", "P50", "half of the calls were quicker", get_p50, UNIT_DURATION, .width = 6,
     .drop = 4},
    {"p99_ns", "P99", "99 in 100 calls were quicker", get_p99, UNIT_DURATION, .width = 6,
     .drop = 4},
    {"max_ns", "MAX", "the slowest call", get_max, UNIT_DURATION, .width = 6, .drop = 3},
    {"failures", "ERRNO", "why they failed", get_failures, UNIT_TEXT, .width = 6, .drop = 6,
     .flags = COLUMN_DISPLAY | COLUMN_STRETCH | COLUMN_UNSORTED},
};

const struct schema call_schema = SCHEMA(call_columns);

#define ROW_TYPE struct thread_row
GETTER(get_pid, value_known(row->thread.pid))
GETTER(get_tid, value_known(row->thread.tid))
GETTER(get_name, value_text(row->thread.name))
GETTER(get_calls, value_unsigned(row->thread.calls))
GETTER(get_current, value_text(row->thread.call))
GETTER(get_elapsed, value_known(row->thread.elapsed_ns))
GETTER(get_waited, value_known(row->thread.waited_ns))
GETTER(get_longer, value_text(row->thread.call && row->thread.elapsed_ns < 0 ? "+" : ""))
GETTER(get_idle, value_flag(row->is_idle))
GETTER(get_path, value_text(row->thread.path))
GETTER(get_endpoints, value_text(row->thread.endpoints))
GETTER(get_file, value_text(row->thread.endpoints ?: row->thread.path))
#undef ROW_TYPE

static const struct column thread_columns[] = {
    {"pid", "PID", "process id", get_pid, UNIT_ID, .width = 7, .drop = 4},
    {"tid", "TID", "thread id", get_tid, UNIT_ID, .width = 7},
    {"name", "THREAD", "the thread's name", get_name, UNIT_TEXT, .width = 15, .drop = 2},
    {"count", "COUNT", "its calls that have returned", get_calls, UNIT_COUNT, .width = 7,
     .drop = 3},
    {"call", "NOW IN", "the call that it is in", get_current, UNIT_TEXT, .width = 15},
    {"elapsed_ns", "ELAPSED", "how long, unless that call began before we came", get_elapsed,
     UNIT_DURATION, .flags = COLUMN_OPTIONAL},
    {"waited_ns", "FOR", "how long we have seen it in that call", get_waited, UNIT_DURATION,
     .width = 6, .drop = 1},
    {"longer", "+", "+ if the call began before we came", get_longer, UNIT_TEXT, .drop = 1,
     .flags = COLUMN_DISPLAY},
    {"idle", "IDLE", "it has only waited, with nothing to do", get_idle, UNIT_TEXT,
     .flags = COLUMN_OPTIONAL},
    {"file", "PATH", "the file of that call, or the ends of its socket or pipe", get_file,
     UNIT_TEXT, .width = 20, .drop = 1,
     .flags = COLUMN_DISPLAY | COLUMN_STRETCH | COLUMN_CUT_START},
    {"path", "PATH", "the file of that call", get_path, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"endpoints", "ENDS", "those of its socket or pipe", get_endpoints, UNIT_TEXT,
     .flags = COLUMN_OPTIONAL},
};

const struct schema thread_call_schema = SCHEMA(thread_columns);

void calls_fill(struct table *table, const struct call_stats *stats, bool hides_idle)
{
    table->rows.count = 0;
    vec_each (row, &stats->calls)
        if (row->sum.count && !(hides_idle && row->sum.idles))
            table_add(table, row, (uint64_t)(row - stats->calls.items),
                      row->recent_count ? ROW_ACTIVE : 0);
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread_call *a = ((const struct row *)left)->data;
    const struct thread_call *b = ((const struct row *)right)->data;
    return COMPARE(a->pid, b->pid) ?: COMPARE(a->tid, b->tid);
}

void thread_calls_fill(struct table *table, const struct call_stats *stats, bool hides_idle)
{
    table->rows.count = 0;
    vec_each (row, &stats->threads)
        if (!(hides_idle && row->is_idle))
            table_add(table, row, (uint64_t)row->thread.tid, row->thread.call ? 0 : ROW_ACTIVE);
    vec_sort(&table->rows, compare_threads);
}

struct sort_key calls_default_order(void)
{
    return sort_key_natural(schema_column(&call_schema, "count"));
}

/* What is left of a whole. */
static int64_t rest(int64_t whole, int64_t part)
{
    return whole < 0 || part < 0 ? -1 : MAX(whole - part, 0);
}

#define SHOWN(number, unit) shown(value_known((int64_t)(number)), unit).text

static void describe_calls(struct buffer *out, const struct call_stats *stats, uint64_t lost,
                           bool hides_idle)
{
    uint64_t wait_ns = stats->wait_ns;
    vec_each (row, &stats->calls)
        wait_ns -= hides_idle && row->sum.idles ? row->sum.wait_ns : 0;
    buffer_printf(out, "%" PRIu64 " call%s, ", stats->count, plural(stats->count));
    if (lost)
        buffer_printf(out, "%" PRIu64 " more LOST, ", lost);
    buffer_printf(out, "%" PRIu64 " failed, %s on a CPU, %s waiting%s\n", stats->errors,
                  SHOWN(stats->cpu_ns, UNIT_DURATION), SHOWN(wait_ns, UNIT_DURATION),
                  hides_idle ? " but not idle" : "");
}

static void describe_threads(struct buffer *out, const struct call_stats *stats, bool hides_idle)
{
    const struct thread_usage *usage = &stats->usage;
    const size_t idle = vec_sum(row, &stats->threads, row->is_idle);
    buffer_printf(out, "%zu thread%s, ", stats->threads.count, plural(stats->threads.count));
    if (hides_idle)
        buffer_printf(out, "%zu idle and hidden, ", idle);
    buffer_printf(out, "%s user, %s system, %s idle\n",
                  SHOWN(rest(usage->cpu_ns, usage->system_ns), UNIT_DURATION),
                  SHOWN(usage->system_ns, UNIT_DURATION),
                  SHOWN(rest(usage->alive_ns, usage->cpu_ns), UNIT_DURATION));
}

static void describe_events(struct buffer *out, const struct thread_usage *usage)
{
    buffer_printf(out, "%s context switch%s, %s preemption%s, ", SHOWN(usage->switches, UNIT_COUNT),
                  usage->switches == 1 ? "" : "es", SHOWN(usage->preemptions, UNIT_COUNT),
                  plural((uint64_t)usage->preemptions));
    if (usage->major_faults < 0)
        buffer_printf(out, "%s faults\n", SHOWN(usage->faults, UNIT_COUNT));
    else
        buffer_printf(out, "%s minor faults, %s major\n",
                      SHOWN(rest(usage->faults, usage->major_faults), UNIT_COUNT),
                      SHOWN(usage->major_faults, UNIT_COUNT));
}

void calls_describe(struct buffer *out, const struct call_stats *stats, uint64_t lost,
                    bool hides_idle)
{
    describe_calls(out, stats, lost, hides_idle);
    describe_threads(out, stats, hides_idle);
    describe_events(out, &stats->usage);
}

void calls_write_text(struct buffer *out, const struct calls_report *report, size_t width)
{
    const struct call_stats *stats = report->stats;
    AUTO_TABLE struct table table = {0};
    buffer_printf(out, "%s %s: ", report->final ? "Total for" : "After",
                  SHOWN(stats->elapsed_ns, UNIT_DURATION));
    calls_describe(out, stats, report->lost, report->style.hides_idle);
    calls_fill(&table, stats, report->style.hides_idle);
    vec_filter(row, &table.rows, !report->recent_only || row->flags & ROW_ACTIVE);
    if (table.rows.count || !report->recent_only)
        layout_write_sorted(out, &call_schema, &table, report->style.order, width);
    thread_calls_fill(&table, stats, report->style.hides_idle);
    if (table.rows.count) {
        buffer_add_char(out, '\n');
        layout_write_sorted(out, &thread_call_schema, &table, (struct sort_key){0}, width);
    }
    buffer_add_text(out, report->final ? "" : "\n");
}

static void write_call_json(struct buffer *out, const struct call_row *row)
{
    const struct column_list columns = schema_json_columns(&call_schema);
    struct failure failures[ERRNO_SLOTS];
    json_open(out, NULL, '{');
    json_members(out, &columns, row);
    json_open(out, "errnos", '{');
    for (size_t i = 0, count = list_failures(row, failures); i < count; i++)
        json_value(out, failures[i].name, value_unsigned(failures[i].count));
    json_close(out, '}');
    json_open(out, "histogram", '[');
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        if (!row->sum.latency.buckets[bucket])
            continue;
        json_open(out, NULL, '{');
        json_value(out, "from_ns", value_unsigned(histogram_bucket_floor(bucket)));
        json_value(out, "count", value_unsigned(row->sum.latency.buckets[bucket]));
        json_close(out, '}');
    }
    json_close(out, ']');
    json_close(out, '}');
}

static void write_usage_json(struct buffer *out, const struct thread_usage *usage)
{
    json_value(out, "context_switches", value_known(usage->switches));
    json_value(out, "preemptions", value_known(usage->preemptions));
    json_value(out, "faults", value_known(usage->faults));
    json_value(out, "minor_faults", value_known(rest(usage->faults, usage->major_faults)));
    json_value(out, "major_faults", value_known(usage->major_faults));
    json_value(out, "user_ns", value_known(rest(usage->cpu_ns, usage->system_ns)));
    json_value(out, "system_ns", value_known(usage->system_ns));
    json_value(out, "idle_ns", value_known(rest(usage->alive_ns, usage->cpu_ns)));
}

void calls_write_json(struct buffer *out, const struct calls_report *report)
{
    const struct call_stats *stats = report->stats;
    AUTO_TABLE struct table table = {0};
    json_open(out, NULL, '{');
    json_value(out, "time", value_integer(stats->time_ns));
    json_value(out, "elapsed_ns", value_known(stats->elapsed_ns));
    json_value(out, "final", value_flag(report->final));
    json_value(out, "lost", value_unsigned(report->lost));
    write_usage_json(out, &stats->usage);
    calls_fill(&table, stats, report->style.hides_idle);
    AUTO_LISTING struct listing listing = table_list(&table, report->style.order);
    json_open(out, "calls", '[');
    vec_each (line, &listing.lines)
        write_call_json(out, line->row->data);
    json_close(out, ']');
    thread_calls_fill(&table, stats, report->style.hides_idle);
    json_sorted(out, "threads", &thread_call_schema, &table, (struct sort_key){0});
    json_end_line(out);
}

/* A line for each power of two. */
static void write_histogram(struct buffer *out, const struct histogram *latency)
{
    enum { LINES = HISTOGRAM_BUCKETS / HISTOGRAM_STEPS, BAR_CELLS = 40 };
    uint64_t counts[LINES] = {0}, most = 0;
    unsigned first = LINES, end = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        const unsigned line = bucket / HISTOGRAM_STEPS;
        counts[line] += latency->buckets[bucket];
        most = MAX(most, counts[line]);
        first = counts[line] ? MIN(first, line) : first;
        end = counts[line] ? line + 1 : end;
    }
    for (unsigned line = first; line < end; line++) {
        const double share = (double)counts[line] / (double)most;
        buffer_printf(out, "  %6s to %6s %10" PRIu64 " ",
                      SHOWN(histogram_bucket_floor(line * HISTOGRAM_STEPS), UNIT_DURATION),
                      SHOWN(histogram_bucket_floor((line + 1) * HISTOGRAM_STEPS), UNIT_DURATION),
                      counts[line]);
        buffer_add_repeated(out, '#', counts[line] ? MAX((size_t)(share * BAR_CELLS), 1U) : 0);
        buffer_add_char(out, '\n');
    }
}

void call_write_details(struct buffer *out, const struct call_row *row)
{
    struct failure failures[ERRNO_SLOTS];
    text_add_line(out, "%s: %" PRIu64 " call%s, %" PRIu64 " failed", row->sum.name, row->sum.count,
                  plural(row->sum.count), row->errors);
    for (size_t i = 0, count = list_failures(row, failures); i < count; i++)
        buffer_printf(out, "  %-16s %10" PRIu64 "\n", failures[i].name, failures[i].count);
    if (!row->timed)
        return;
    buffer_printf(out, "\nLatency: p50 %s, p99 %s, max %s\n", SHOWN(row->p50_ns, UNIT_DURATION),
                  SHOWN(row->p99_ns, UNIT_DURATION), SHOWN(row->sum.max_ns, UNIT_DURATION));
    write_histogram(out, &row->sum.latency);
}
