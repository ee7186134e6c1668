#include "libcore/tables/calls.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

#define ROW_TYPE struct call_row
GETTER(get_call, value_text(row->name.text))
GETTER(get_count, value_unsigned(row->count))
GETTER(get_recent, value_unsigned(row->recent_count))
GETTER(get_errors, value_unsigned(row->errors))
GETTER(get_cpu, value_if(row->timed, value_unsigned(row->cpu_ns)))
GETTER(get_wait, value_if(row->timed, value_unsigned(row->wait_ns)))
GETTER(get_p50, value_if(row->timed, value_unsigned(row->p50_ns)))
GETTER(get_p99, value_if(row->timed, value_unsigned(row->p99_ns)))
GETTER(get_max, value_if(row->timed, value_unsigned(row->max_ns)))
#undef ROW_TYPE

static const struct column call_columns[] = {
    {"call", "CALL", "the kernel's name for the call", get_call, UNIT_TEXT, .width = 15,
     .flags = COLUMN_ROOMY},
    {"count", "COUNT", "calls that have returned", get_count, UNIT_COUNT, .width = 9},
    {"interval_count", "RECENT", "those of the last interval", get_recent, UNIT_COUNT, .width = 7,
     .dispense = 5},
    {"errors", "ERRORS", "those that failed", get_errors, UNIT_COUNT, .dispense = 2},
    {"cpu_ns", "CPU", "total time in the call on a CPU", get_cpu, UNIT_DURATION, .width = 7,
     .dispense = 1},
    {"wait_ns", "WAIT", "total time in the call off the CPU", get_wait, UNIT_DURATION, .width = 7,
     .dispense = 1},
    {"p50_ns", "P50", "half of the calls were quicker", get_p50, UNIT_DURATION, .width = 7,
     .dispense = 4},
    {"p99_ns", "P99", "99 in 100 calls were quicker", get_p99, UNIT_DURATION, .width = 7,
     .dispense = 4},
    {"max_ns", "MAX", "the slowest call", get_max, UNIT_DURATION, .width = 7, .dispense = 3},
};

const struct schema call_schema = SCHEMA(call_columns);

#define ROW_TYPE struct thread_row
GETTER(get_pid, value_integer(row->thread.pid))
GETTER(get_tid, value_integer(row->thread.tid))
GETTER(get_name, value_text(row->thread.name))
GETTER(get_calls, value_unsigned(row->thread.calls))
GETTER(get_current, value_text(row->thread.in_call ? row->call.text : NULL))
GETTER(get_elapsed, value_if(row->thread.elapsed_ns >= 0, value_integer(row->thread.elapsed_ns)))

static const struct column thread_columns[] = {
    {"pid", "PID", "process id", get_pid, UNIT_ID, .width = 7, .dispense = 3},
    {"tid", "TID", "thread id", get_tid, UNIT_ID, .width = 7},
    {"name", "THREAD", "the thread's name", get_name, UNIT_TEXT, .width = 15, .dispense = 1},
    {"count", "COUNT", "its calls that have returned", get_calls, UNIT_COUNT, .width = 9,
     .dispense = 2},
    {"call", "NOW IN", "the call that it is in", get_current, UNIT_TEXT, .width = 16},
    {"elapsed_ns", "FOR", "how long, unless that call began before we came", get_elapsed,
     UNIT_DURATION, .width = 7, .dispense = 1},
};

const struct schema thread_call_schema = SCHEMA(thread_columns);

void calls_fill(struct table *table, const struct call_stats *stats)
{
    table->rows.count = 0;
    vec_each (row, &stats->calls)
        table_add(table, row, table->rows.count, row->recent_count ? ROW_ACTIVE : 0);
}

void thread_calls_fill(struct table *table, const struct call_stats *stats)
{
    table->rows.count = 0;
    vec_each (row, &stats->threads)
        table_add(table, row, (uint64_t)row->thread.tid, row->thread.in_call ? 0 : ROW_ACTIVE);
}

struct sort_key calls_default_order(void)
{
    return sort_key_natural(schema_column(&call_schema, "count"));
}

void calls_describe(struct buffer *out, const struct call_stats *stats, uint64_t lost)
{
    buffer_printf(out, "%" PRIu64 " call%s, ", stats->count, plural(stats->count));
    if (lost)
        buffer_printf(out, "%" PRIu64 " more LOST, ", lost);
    buffer_printf(out, "%" PRIu64 " failed, %s on a CPU, %s waiting, %zu thread%s", stats->errors,
                  shown(value_unsigned(stats->cpu_ns), UNIT_DURATION).text,
                  shown(value_unsigned(stats->wait_ns), UNIT_DURATION).text, stats->threads.count,
                  plural(stats->threads.count));
}

void calls_write_text(struct buffer *out, const struct calls_report *report, size_t width)
{
    AUTO_TABLE struct table table = {0};
    buffer_printf(out, "%s %s: ", report->final ? "Total for" : "After",
                  shown(value_integer(report->elapsed_ns), UNIT_DURATION).text);
    calls_describe(out, report->stats, report->lost);
    buffer_add_char(out, '\n');
    calls_fill(&table, report->stats);
    layout_write_sorted(out, &call_schema, &table, report->order, width);
    if (report->stats->threads.count) {
        buffer_add_char(out, '\n');
        thread_calls_fill(&table, report->stats);
        layout_write_sorted(out, &thread_call_schema, &table, (struct sort_key){0}, width);
    }
    buffer_add_text(out, report->final ? "" : "\n");
}

void calls_write_json(struct buffer *out, const struct calls_report *report)
{
    AUTO_TABLE struct table table = {0};
    json_open(out, NULL, '{');
    json_value(out, "time", value_integer(report->stats->time_ns), UNIT_TIME);
    json_value(out, "elapsed_ns", value_integer(report->elapsed_ns), UNIT_DURATION);
    json_value(out, "final", value_flag(report->final), UNIT_TEXT);
    json_value(out, "lost", value_unsigned(report->lost), UNIT_COUNT);
    calls_fill(&table, report->stats);
    json_sorted(out, "calls", &call_schema, &table, report->order);
    thread_calls_fill(&table, report->stats);
    json_sorted(out, "threads", &thread_call_schema, &table, (struct sort_key){0});
    json_end_line(out);
}
