#include "libcore/instruments/files/report/file_summary.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

enum { ROWS_ON_A_TERMINAL = 10 };

#define ROW_TYPE struct file_total
GETTER(get_name, value_text(row->name))
GETTER(get_pid, value_known(row->pid))
GETTER(get_calls, value_unsigned(row->calls))
GETTER(get_errors, value_unsigned(row->errors))
GETTER(get_read, value_unsigned(row->read_bytes))
GETTER(get_written, value_unsigned(row->written_bytes))
GETTER(get_elapsed, value_if(row->timed, value_unsigned(row->elapsed_ns)))
GETTER(get_max, value_if(row->timed, value_unsigned(row->max_ns)))

/* clang-format off */
#define COUNT {"count", "COUNT", "calls that have returned", get_calls, UNIT_COUNT, .width = 8}
#define ELAPSED {"elapsed_ns", "TIME", "total time in those calls", get_elapsed, UNIT_DURATION, .width = 7, .drop = 1}
#define FIGURES COUNT,                                                                             \
    {"errors", "ERRORS", "those that failed", get_errors, UNIT_COUNT, .drop = 3},              \
    {"read_bytes", "READ", "bytes read", get_read, UNIT_BYTES, .width = 6, .drop = 2},         \
    {"written_bytes", "WRITTEN", "bytes written", get_written, UNIT_BYTES, .drop = 2},         \
    ELAPSED,                                                                                       \
    {"max_ns", "MAX", "the slowest call", get_max, UNIT_DURATION, .width = 7, .drop = 4}
#define PATH {"path", "PATH", "the file, or a socket's ends", get_name, UNIT_TEXT, .width = 30, .flags = COLUMN_STRETCH | COLUMN_CUT_START}

static const struct column file_columns[] = {FIGURES, PATH};
static const struct column missing_columns[] = {COUNT, ELAPSED, PATH};
static const struct column process_columns[] = {
    FIGURES,
    {"pid", "PID", "process id", get_pid, UNIT_ID, .width = 7},
    {"name", "PROCESS", "its name", get_name, UNIT_TEXT, .width = 15},
};
static const struct column call_columns[] = {
    FIGURES,
    {"call", "CALL", "the kernel's name for the call", get_name, UNIT_TEXT, .width = 20},
};
/* clang-format on */

const struct file_section file_sections[FILE_GROUPINGS] = {
    [BY_FILE] = {"files", "By file", SCHEMA(file_columns)},
    [BY_PROCESS] = {"processes", "By process", SCHEMA(process_columns)},
    [BY_CALL] = {"calls", "By call", SCHEMA(call_columns)},
    [BY_MISSING_FILE] = {"failed_lookups", "Repeated failed look-ups", SCHEMA(missing_columns)},
};

struct sort_key file_section_order(enum file_grouping grouping)
{
    return sort_key_natural(schema_column(&file_sections[grouping].schema, "count"));
}

static int compare_rows(const void *left, const void *right)
{
    const struct file_total *a = ((const struct row *)left)->data;
    const struct file_total *b = ((const struct row *)right)->data;
    return strcmp(a->name ?: "", b->name ?: "") ?: COMPARE(a->pid, b->pid);
}

/* Ties keep this order, and so do not change places as the map grows. */
void file_section_fill(struct table *table, const struct file_totals *totals,
                       enum file_grouping grouping)
{
    const struct file_group *group = &totals->groups[grouping];
    map_each (slot, &group->rows) {
        const struct file_total *row = slot->value.pointer;
        if (grouping != BY_MISSING_FILE || row->calls > 1)
            table_add(table, row, row->key, 0);
    }
    vec_sort(&table->rows, compare_rows);
    if (group->others.calls && grouping != BY_MISSING_FILE)
        table_add(table, &group->others, 0, 0);
}

static void write_section(struct buffer *out, const struct file_totals *totals,
                          enum file_grouping grouping, size_t width)
{
    const struct column_list columns = schema_text_columns(&file_sections[grouping].schema);
    AUTO_TABLE struct table table = {0};
    file_section_fill(&table, totals, grouping);
    AUTO_LISTING struct listing listing = table_list(&table, file_section_order(grouping));
    const size_t count = listing.lines.count;
    buffer_printf(out, "\n%s:%s\n", file_sections[grouping].title, count ? "" : " none");
    if (width != UNLIMITED_WIDTH)
        listing.lines.count = MIN(count, (size_t)ROWS_ON_A_TERMINAL);
    if (count)
        layout_write_table(out, &columns, &listing, width);
    if (listing.lines.count < count)
        buffer_printf(out, "and %zu more; -w shows all\n", count - listing.lines.count);
}

void file_summary_write_text(struct buffer *out, const struct file_totals *totals, uint64_t lost,
                             size_t width)
{
    buffer_printf(out, "%" PRIu64 " call%s, %" PRIu64 " failed", totals->calls,
                  plural(totals->calls), totals->errors);
    if (lost)
        buffer_printf(out, ", %" PRIu64 " more LOST", lost);
    buffer_add_char(out, '\n');
    for (enum file_grouping grouping = 0; grouping < FILE_GROUPINGS; grouping++)
        write_section(out, totals, grouping, width);
}

void file_summary_write_json(struct buffer *out, const struct file_totals *totals, uint64_t lost)
{
    json_open(out, NULL, '{');
    json_value(out, "count", value_unsigned(totals->calls));
    json_value(out, "errors", value_unsigned(totals->errors));
    json_value(out, "lost", value_unsigned(lost));
    for (enum file_grouping grouping = 0; grouping < FILE_GROUPINGS; grouping++) {
        AUTO_TABLE struct table table = {0};
        file_section_fill(&table, totals, grouping);
        json_sorted(out, file_sections[grouping].key, &file_sections[grouping].schema, &table,
                    file_section_order(grouping));
    }
    json_end_line(out);
}
