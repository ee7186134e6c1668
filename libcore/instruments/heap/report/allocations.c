#include "libcore/instruments/heap/report/allocations.h"

#include "libcore/base/text.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/json.h"

enum { USUAL_ROWS = 12, USUAL_STACKS = 50 };

static void write_header(struct buffer *out, const struct allocations_report *report)
{
    text_add_line(out, "Process %s", report->target);
    for (enum measure measure = 0; measure < MEASURES; measure++) {
        buffer_printf(out, "  %-18s", measure_names[measure]);
        amount_describe(out, allocations_sum(report->allocations, measure));
        buffer_add_char(out, '\n');
    }
}

void allocations_write_summary(struct buffer *out, const struct allocations_report *report)
{
    static const enum group_by groupings[] = {BY_SIZE_CLASS, BY_CONTENTS, BY_CALLER};
    write_header(out, report);
    for (size_t i = 0; i < COUNT_OF(groupings); i++) {
        AUTO_GROUPS struct group_list groups = {groupings[i]};
        groups_add_allocations(&groups, report->allocations, report->measure);
        groups_write_text(out, &groups, group_order(report->measure, report->by_count),
                          report->lists_all ? SIZE_MAX : USUAL_ROWS, report->width);
    }
}

void allocations_write_stacks(struct buffer *out, const struct allocations_report *report)
{
    AUTO_GROUPS struct group_list groups = {BY_STACK};
    AUTO_TABLE struct table table = {0};
    const struct sort_key order = group_order(report->measure, report->by_count);
    groups_add_allocations(&groups, report->allocations, report->measure);
    vec_each (group, &groups.items)
        if (group->amounts[report->measure].blocks)
            table_add(&table, group, group->key, 0);
    AUTO_LISTING struct listing listing = table_list(&table, order);
    write_header(out, report);
    listing.lines.count = MIN(listing.lines.count, report->lists_all ? SIZE_MAX : USUAL_STACKS);
    vec_each (line, &listing.lines) {
        const struct block_group *group = line->row->data;
        buffer_add_char(out, '\n');
        amount_describe(out, group->amounts[report->measure]);
        buffer_printf(out, " %s\n", measure_names[report->measure]);
        stack_write(out, &report->allocations->stacks.list, group->stack);
    }
    if (listing.lines.count < table.rows.count)
        buffer_printf(out, "\nand %zu more stacks; --all lists them\n",
                      table.rows.count - listing.lines.count);
}

/* The indentation comes last, so that the numbers stay in line at any depth. */
void allocations_write_tree(struct buffer *out, const struct allocations_report *report)
{
    AUTO_CALL_TREE struct call_tree tree =
        allocations_tree(report->allocations, report->measure, &report->shape);
    AUTO_TABLE struct table table = {0};
    const struct column *order =
        schema_column(&allocation_node_schema, report->by_count ? "blocks" : "bytes");
    call_graph_fill(&table, &tree);
    AUTO_LISTING struct listing listing = table_list(&table, sort_key_natural(order));
    write_header(out, report);
    buffer_printf(out, "\n%12s %9s  %s\n", "BYTES", "BLOCKS",
                  report->shape.inverts ? "CALLERS" : "CALLS");
    vec_each (line, &listing.lines) {
        const struct call_node *node = line->row->data;
        buffer_printf(
            out, "%12s %9s  %*s", shown(value_unsigned(node->cost.total.weight), UNIT_COUNT).text,
            shown(value_unsigned(node->cost.total.samples), UNIT_COUNT).text, (int)line->depth, "");
        if (node->location)
            location_write(out, node->location, false, SIZE_MAX);
        else
            buffer_add_text(out, node->group->first.name);
        buffer_add_char(out, '\n');
    }
}

void allocations_write_folded(struct buffer *out, const struct allocations_report *report)
{
    AUTO_CALL_TREE struct call_tree tree =
        allocations_tree(report->allocations, report->measure, &report->shape);
    call_tree_write_folded(out, &tree, false);
}

void allocations_write_json(struct buffer *out, const struct allocations_report *report)
{
    static const char *const prefixes[MEASURES] = {"", "peak_", "total_"};
    static const struct {
        const char *key;
        unsigned by;
    } lists[] = {{"sizes", BY_SIZE_CLASS},
                 {"classes", BY_CONTENTS},
                 {"callers", BY_CALLER},
                 {"stacks", BY_STACK | BY_CALLER}};
    const struct allocations *allocations = report->allocations;
    json_open(out, NULL, '{');
    json_value(out, "time", value_integer(allocations->latest_ns));
    json_text(out, "target", report->target);
    for (enum measure measure = 0; measure < MEASURES; measure++)
        amount_write_json(out, prefixes[measure], allocations_sum(allocations, measure));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        AUTO_GROUPS struct group_list groups = {lists[i].by};
        groups_add_allocations(&groups, allocations, report->measure);
        groups_write_json(out, lists[i].key, &groups,
                          group_order(report->measure, report->by_count),
                          lists[i].by & BY_STACK ? &allocations->stacks.list : NULL);
    }
    json_end_line(out);
}
