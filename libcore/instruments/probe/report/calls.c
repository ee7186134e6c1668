#include "libcore/instruments/probe/report/calls.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/report/header.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

static void add_name(struct buffer *out, const struct counted_function *function)
{
    if (function->name)
        buffer_add_text(out, function->name);
    else
        buffer_printf(out, "??? + 0x%" PRIx64, function->offset);
}

static void add_label(struct buffer *out, const struct graph_totals *totals)
{
    if (totals->caller) {
        add_name(out, totals->caller);
        buffer_add_text(out, " -> ");
    }
    add_name(out, totals->function);
}

#define ROW_TYPE struct graph_totals
GETTER(get_mark, value_text(row->is_critical ? "*" : ""))
GETTER(get_calls, value_unsigned(row->calls))
GETTER(get_self, value_unsigned(row->self_ns))
GETTER(get_total, value_unsigned(row->total_ns))
GETTER(get_wait, value_unsigned(row->wait_ns))
TEXT_GETTER(get_label, add_label(text, row))
GETTER(get_library, value_text(text_base_name(row->function->module)))
GETTER(get_function, value_text(row->function->name))
GETTER(get_module, value_text(row->function->module))
GETTER(get_offset, value_unsigned(row->function->offset))
GETTER(get_critical, value_flag(row->is_critical))

/* clang-format off */
static const struct column columns[] = {
    {"mark", "*", "it is on the critical path", get_mark, UNIT_TEXT, 1, .flags = COLUMN_DISPLAY},
    {"function", "", "", get_function, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"calls", "CALLS", "how often it was called", get_calls, UNIT_COUNT, 9},
    {"self_ns", "SELF", "time in it, and in callees that are not probed", get_self, UNIT_DURATION, 7, .alias = "self"},
    {"total_ns", "TOTAL", "the same with all its callees", get_total, UNIT_DURATION, 7},
    {"wait_ns", "WAIT", "the part of that off the CPU", get_wait, UNIT_DURATION, 7},
    {"name", "NAME", "a function; or an edge, as caller -> callee", get_label, UNIT_TEXT, 30, .flags = COLUMN_DISPLAY | COLUMN_STRETCH | COLUMN_TREE | COLUMN_UNSORTED},
    {"library", "MODULE", "the program or library", get_library, UNIT_TEXT, 14, 1, COLUMN_DISPLAY | COLUMN_ROOMY},
    {"module", "", "", get_module, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"offset", "", "", get_offset, UNIT_ADDRESS, .flags = COLUMN_OPTIONAL},
    {"critical", "", "", get_critical, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
};
/* clang-format on */

const struct schema graph_totals_schema = SCHEMA(columns);

void call_report_fill(struct table *table, const struct call_summary *summary)
{
    AUTO_MAP struct map rows = {0};
    vec_each (totals, &summary->functions)
        map_put(&rows, (uintptr_t)totals->function)->number = table_add(
            table, totals, (uintptr_t)totals, totals->is_critical ? ROW_ACTIVE : ROW_FOLDED);
    vec_each (edge, &summary->edges)
        table_add_child(table, (uint32_t)map_put(&rows, (uintptr_t)edge->caller)->number, edge,
                        (uintptr_t)edge, edge->is_critical ? ROW_ACTIVE : 0);
}

static struct shown duration(uint64_t ns)
{
    return shown(value_unsigned(ns), UNIT_DURATION);
}

void call_report_describe(struct buffer *out, const struct call_report *report)
{
    const struct call_summary *summary = report->summary;
    const size_t threads = report->counts->threads.count;
    buffer_printf(out, "%s: %" PRIu64 " call%s of %zu function%s in %zu thread%s, taking %s",
                  report->targets, summary->calls, plural(summary->calls), summary->functions.count,
                  plural(summary->functions.count), threads, plural(threads),
                  duration(summary->total_ns).text);
    if (report->counts->lost)
        buffer_printf(out, "; %" PRIu64 " more were lost", report->counts->lost);
}

void call_report_describe_cost(struct buffer *out, const struct call_report *report)
{
    const struct call_counts *counts = report->counts;
    if (!counts->cost_ns)
        buffer_add_text(out, "the probes' own cost is in these times, and could not be measured");
    else
        buffer_printf(out, "the probes add about %s a call and %s in all, mostly to callers' times",
                      duration(counts->cost_ns).text,
                      duration(counts->cost_ns * counts->probed_calls).text);
}

static struct listing list_totals(const struct call_report *report, bool are_edges,
                                  struct table *table)
{
    vec_each (totals, are_edges ? &report->summary->edges : &report->summary->functions)
        table_add(table, totals, 0, 0);
    struct listing listing = table_list(table, report->order);
    listing.lines.count = MIN(listing.lines.count, report->rows ?: SIZE_MAX);
    return listing;
}

void call_report_write_text(struct buffer *out, const struct call_report *report)
{
    const struct column_list chosen = schema_text_columns(&graph_totals_schema);
    AUTO_BUFFER struct buffer text = {0};
    call_report_describe(&text, report);
    header_flush_field(out, "Calls:", &text);
    header_write_field(out, "Source:", report->source);
    call_report_describe_cost(&text, report);
    header_flush_field(out, "Cost:", &text);
    vec_each (function, &report->summary->critical_path) {
        buffer_add_text(&text, text.size ? " > " : "");
        add_name(&text, *function);
    }
    header_flush_field(out, "Critical:", &text);
    vec_each (omission, &report->set->omissions) {
        buffer_printf(&text, "%s: %s", omission->function, omission->reason);
        header_flush_field(out, "Left out:", &text);
    }
    warnings_write_text(out, report->warnings);
    for (int are_edges = false; are_edges <= (report->summary->edges.count > 0); are_edges++) {
        AUTO_TABLE struct table table = {0};
        AUTO_LISTING struct listing listing = list_totals(report, are_edges, &table);
        const size_t left_out = table.rows.count - listing.lines.count;
        buffer_add_text(out, are_edges ? "\nEdges\n" : "\nFunctions\n");
        layout_write_table(out, &chosen, &listing, report->width);
        if (left_out)
            buffer_printf(out, "and %zu more\n", left_out);
    }
}

static void write_totals_json(struct buffer *out, const struct call_report *report, bool are_edges)
{
    const struct column_list chosen = schema_json_columns(&graph_totals_schema);
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = list_totals(report, are_edges, &table);
    json_open(out, are_edges ? "edges" : "functions", '[');
    vec_each (line, &listing.lines) {
        const struct graph_totals *totals = line->row->data;
        json_open(out, NULL, '{');
        if (are_edges)
            json_text(out, "caller", totals->caller->name);
        json_members(out, &chosen, totals);
        json_close(out, '}');
    }
    json_close(out, ']');
}

void call_report_write_json(struct buffer *out, const struct call_report *report)
{
    const struct call_counts *counts = report->counts;
    json_open(out, NULL, '{');
    json_text(out, "targets", report->targets);
    json_text(out, "source", report->source);
    json_value(out, "calls", value_unsigned(report->summary->calls));
    json_value(out, "total_ns", value_unsigned(report->summary->total_ns));
    json_value(out, "lost", value_unsigned(counts->lost));
    json_value(out, "call_cost_ns", value_if(counts->cost_ns, value_unsigned(counts->cost_ns)));
    json_value(out, "cost_ns",
               value_if(counts->cost_ns, value_unsigned(counts->cost_ns * counts->probed_calls)));
    omissions_write_json(out, report->set);
    warnings_write_json(out, report->warnings);
    json_open(out, "critical_path", '[');
    vec_each (function, &report->summary->critical_path)
        json_text(out, NULL, (*function)->name);
    json_close(out, ']');
    write_totals_json(out, report, false);
    write_totals_json(out, report, true);
    json_end_line(out);
}
