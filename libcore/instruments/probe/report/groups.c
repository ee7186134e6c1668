#include "libcore/instruments/probe/report/groups.h"

#include <inttypes.h>

#include "libcore/instruments/probe/report/hits.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/header.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

enum { BAR_CELLS = 40, STATISTICS = 5 };

static struct value key_of(const struct group *group, size_t index)
{
    const struct field *field = &group->grouping->keys.items[index];
    const struct field_value key = group->keys[index];
    struct buffer *text = getter_text();
    if (!key.kind)
        return value_absent();
    if (field->kind == FIELD_PID || field->kind == FIELD_TID || field->kind == FIELD_CPU)
        return value_integer(key.number);
    if (key.kind == FIELD_VALUE_TEXT && !key.is_cut)
        return value_text(key.text);
    if (field->kind == FIELD_STACK)
        stack_describe(text, "", group->grouping->stacks, (uint64_t)key.number);
    else
        field_value_describe(text, field, key);
    return value_text(buffer_text(text));
}

static struct value average_of(const struct group *group)
{
    const bool is_time = group->grouping->value->kind == FIELD_ELAPSED;
    const double average = (double)group->sum / (double)MAX(group->valued, 1U);
    return value_if(group->valued, is_time ? value_rounded(average) : value_real(average));
}

#define ROW_TYPE struct group
GETTER(get_count, value_unsigned(row->count))
GETTER(get_sum,
       value_if(row->valued && row->sum == (int64_t)row->sum, value_integer((int64_t)row->sum)))
GETTER(get_min, value_if(row->valued, value_integer(row->min)))
GETTER(get_max, value_if(row->valued, value_integer(row->max)))
GETTER(get_average, average_of(row))
GETTER(key_0, key_of(row, 0))
GETTER(key_1, key_of(row, 1))
GETTER(key_2, key_of(row, 2))
GETTER(key_3, key_of(row, 3))
GETTER(key_4, key_of(row, 4))
GETTER(key_5, key_of(row, 5))
GETTER(key_6, key_of(row, 6))
GETTER(key_7, key_of(row, 7))

static enum unit unit_of(const struct grouping *grouping)
{
    return grouping->value && grouping->value->kind == FIELD_ELAPSED ? UNIT_DURATION : UNIT_COUNT;
}

void group_table_init(struct group_table *table, const struct grouping *grouping)
{
    static struct value (*const getters[MAX_KEYS])(const void *) = {key_0, key_1, key_2, key_3,
                                                                    key_4, key_5, key_6, key_7};
    const enum unit unit = unit_of(grouping);
    const struct column statistics[STATISTICS] = {
        {"count", "COUNT", "how many hits there were", get_count, UNIT_COUNT, 9},
        {"sum", "SUM", "of the value", get_sum, unit, 8, 1},
        {"min", "MIN", "its least", get_min, unit, 6, 4},
        {"average", "AVERAGE", "its mean", get_average, unit, 7, 2},
        {"max", "MAX", "its greatest", get_max, unit, 6, 3},
    };
    size_t count = grouping->value ? STATISTICS : 1;
    *table = (struct group_table){grouping};
    memcpy(table->columns, statistics, count * sizeof *statistics);
    for (size_t i = 0; i < grouping->keys.count; i++) {
        const struct field *key = &grouping->keys.items[i];
        const bool is_id =
            key->kind == FIELD_PID || key->kind == FIELD_TID || key->kind == FIELD_CPU;
        const bool is_made = field_is_of_return(key->kind) || field_is_of_arguments(key->kind) ||
                             key->kind == FIELD_STACK || key->kind == FIELD_TIME;
        table->columns[count++] =
            (struct column){key->key,
                            key->key,
                            "a key of --by",
                            getters[i],
                            is_id ? UNIT_ID : UNIT_TEXT,
                            is_id ? 7 : 15,
                            .flags = (is_made ? COLUMN_UNSORTED : 0) |
                                     (is_id                           ? 0
                                      : i + 1 == grouping->keys.count ? COLUMN_STRETCH
                                                                      : COLUMN_ROOMY)};
    }
    table->schema = (struct schema){table->columns, count};
    table->order = sort_key_natural(table->columns);
}

void group_table_fill(const struct group_table *groups, struct table *table)
{
    vec_each (group, &groups->grouping->groups)
        table_add(table, *group, (uintptr_t)*group, 0);
}

static void write_histogram(struct buffer *out, const struct group *group)
{
    const struct value_bins *bins = &group->bins;
    const enum unit unit = unit_of(group->grouping);
    uint64_t most = 1;
    vec_each (count, &bins->counts)
        most = MAX(most, *count);
    for (size_t i = 0; i < bins->counts.count; i++) {
        const int bin = bins->first + (int)i;
        const uint64_t count = bins->counts.items[i];
        buffer_printf(out, "  %11s .. %-11s %9" PRIu64 "%s",
                      shown(value_integer(bin_least(bin)), unit).text,
                      shown(value_integer(bin_most(bin)), unit).text, count, count ? " " : "");
        buffer_add_repeated(out, '#', (count * BAR_CELLS + most - 1) / most);
        buffer_add_char(out, '\n');
    }
}

static void write_details(struct buffer *out, const struct group *group)
{
    const struct grouping *grouping = group->grouping;
    write_histogram(out, group);
    for (size_t i = 0; i < grouping->keys.count; i++)
        if (grouping->keys.items[i].kind == FIELD_STACK && group->keys[i].kind)
            stack_write(out, grouping->stacks, (uint64_t)group->keys[i].number);
}

void group_write_alone(struct buffer *out, const struct group_table *groups,
                       const struct group *group)
{
    AUTO_TABLE struct table table = {0};
    table_add(&table, group, 0, 0);
    layout_write_sorted(out, &groups->schema, &table, groups->order, UNLIMITED_WIDTH);
    write_details(out, group);
}

static struct listing list_groups(const struct group_report *report, struct table *table)
{
    group_table_fill(report->table, table);
    struct listing listing = table_list(table, report->table->order);
    listing.lines.count = MIN(listing.lines.count, report->rows ?: SIZE_MAX);
    return listing;
}

void warnings_write_text(struct buffer *out, const warning_list *warnings)
{
    vec_each (warning, warnings)
        header_write_field(out, "Doubt:", *warning);
}

void warnings_write_json(struct buffer *out, const warning_list *warnings)
{
    json_open(out, "doubts", '[');
    vec_each (warning, warnings)
        json_text(out, NULL, *warning);
    json_close(out, ']');
}

void group_report_write_text(struct buffer *out, const struct group_report *report)
{
    const struct grouping *grouping = report->table->grouping;
    const struct column_list columns = schema_text_columns(&report->table->schema);
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = list_groups(report, &table);
    AUTO_LAYOUT struct layout layout;
    const size_t left_out = table.rows.count - listing.lines.count;
    const bool has_details =
        grouping->has_histograms || vec_any(key, &grouping->keys, key->kind == FIELD_STACK);
    layout_begin_table(&layout, out, &columns, &listing, report->width);
    vec_each (line, &listing.lines) {
        layout_write_line(&layout, out, line);
        write_details(out, line->row->data);
        buffer_add_text(out, has_details ? "\n" : "");
    }
    if (left_out)
        buffer_printf(out, "and %zu more\n", left_out);
    if (grouping->ungrouped)
        buffer_printf(out, "%" PRIu64 " hits are in no row, since there can be only %d\n",
                      grouping->ungrouped, MAX_GROUPS);
    if (report->lost)
        buffer_printf(out, "%" PRIu64 " hits were lost, and are in no row\n", report->lost);
    warnings_write_text(out, report->warnings);
}

static void write_group_json(struct buffer *out, const struct group_table *table,
                             const struct group *group)
{
    const struct grouping *grouping = group->grouping;
    struct column_list statistics = schema_json_columns(&table->schema);
    statistics.count -= grouping->keys.count;
    json_open(out, NULL, '{');
    for (size_t i = 0; i < grouping->keys.count; i++)
        field_value_write_json(out, &grouping->keys.items[i], group->keys[i], grouping->stacks);
    json_members(out, &statistics, group);
    if (grouping->has_histograms)
        json_open(out, "histogram", '[');
    for (size_t i = 0; i < group->bins.counts.count; i++) {
        json_open(out, NULL, '{');
        json_value(out, "from", value_integer(bin_least(group->bins.first + (int)i)));
        json_value(out, "to", value_integer(bin_most(group->bins.first + (int)i)));
        json_value(out, "count", value_unsigned(group->bins.counts.items[i]));
        json_close(out, '}');
    }
    buffer_add_text(out, grouping->has_histograms ? "]}" : "}");
}

void omissions_write_json(struct buffer *out, const struct probe_set *set)
{
    json_open(out, "left_out", '[');
    vec_each (omission, &set->omissions) {
        json_open(out, NULL, '{');
        json_text(out, "function", omission->function);
        json_text(out, "reason", omission->reason);
        json_close(out, '}');
    }
    json_close(out, ']');
}

void group_report_write_json(struct buffer *out, const struct group_report *report)
{
    const struct grouping *grouping = report->table->grouping;
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = list_groups(report, &table);
    json_open(out, NULL, '{');
    json_value(out, "elapsed_ns", value_integer(report->elapsed_ns));
    json_value(out, "hits", value_unsigned(grouping->total));
    json_value(out, "ungrouped", value_unsigned(grouping->ungrouped));
    json_value(out, "lost", value_unsigned(report->lost));
    omissions_write_json(out, report->set);
    warnings_write_json(out, report->warnings);
    json_open(out, "rows", '[');
    vec_each (line, &listing.lines)
        write_group_json(out, report->table, line->row->data);
    json_close(out, ']');
    json_end_line(out);
}
