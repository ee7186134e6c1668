
#include "libcore/instruments/heap/report/scan_report.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

enum { USUAL_ROWS = 20 };

static void write_groups(struct buffer *out, const struct heap_scan *scan, unsigned by,
                         const struct scan_style *style)
{
    AUTO_GROUPS struct group_list groups = {by};
    groups_add_heap(&groups, &scan->heap, scan->stacks);
    groups_write_text(out, &groups, group_order(MEASURE_LIVE, false),
                      style->lists_all ? SIZE_MAX : USUAL_ROWS, style->width);
}

static struct table arena_table(const struct heap *heap)
{
    struct table table = {0};
    vec_each (arena, &heap->arenas)
        table_add(&table, arena, arena->address, 0);
    return table;
}

/* A pattern is about a block's class, its caller or its size, and so about a whole group. */
static bool is_listed(struct group_list *groups, const struct heap_scan *scan, const char *pattern,
                      struct block_row *row)
{
    const struct block_group *group =
        groups_find_block(groups, &scan->heap, scan->stacks, &row->block);
    const pattern_list patterns = {.items = &pattern, .count = 1};
    row->contents = group->contents;
    row->caller = group->caller;
    return strcmp(pattern, "all") == 0 || patterns_match(&patterns, group->contents, '<') ||
           patterns_match(&patterns, group->caller, ' ') ||
           patterns_match(&patterns, group->caller, '(') ||
           patterns_match(&patterns, shown(value_integer(group->size), UNIT_COUNT).text, 0);
}

static void write_addresses(struct buffer *out, const struct heap_scan *scan, const char *pattern)
{
    AUTO_GROUPS struct group_list groups = {FINEST_GROUPING};
    struct column_list columns = schema_text_columns(&block_schema);
    AUTO_LAYOUT struct layout layout;
    columns.count -= !scan->stacks;
    layout_init(&layout, &columns);
    buffer_add_char(out, '\n');
    layout_write_line(&layout, out, NULL);
    vec_each (block, &scan->heap.blocks) {
        struct block_row row = {*block};
        if (is_listed(&groups, scan, pattern, &row))
            layout_write_row(&layout, out, &row);
    }
}

void heap_write_text(struct buffer *out, const struct heap_scan *scan,
                     const struct scan_style *style)
{
    AUTO_TABLE struct table arenas = arena_table(&scan->heap);
    scan_write_header(out, scan);
    if (style->addresses) {
        write_addresses(out, scan, style->addresses);
        return;
    }
    if (arenas.rows.count) {
        buffer_add_text(out, scan->stacks ? "\nAs glibc sees it, with our guard words:\n" : "\n");
        layout_write_sorted(out, &arena_schema, &arenas, (struct sort_key){0}, style->width);
    }
    write_groups(out, scan, BY_SIZE, style);
    write_groups(out, scan, BY_CONTENTS, style);
    if (scan->stacks)
        write_groups(out, scan, BY_CALLER, style);
}

static void write_json_groups(struct buffer *out, const char *key, const struct heap_scan *scan,
                              unsigned by)
{
    AUTO_GROUPS struct group_list groups = {by};
    groups_add_heap(&groups, &scan->heap, scan->stacks);
    groups_write_json(out, key, &groups, group_order(MEASURE_LIVE, false),
                      by & BY_STACK ? scan->stacks : NULL);
}

void heap_write_json(struct buffer *out, const struct heap_scan *scan,
                     const struct scan_style *style)
{
    AUTO_TABLE struct table arenas = arena_table(&scan->heap);
    scan_begin_json(out, scan);
    if (scan->glibc_version)
        json_sorted(out, "arenas", &arena_schema, &arenas, (struct sort_key){0});
    else
        json_value(out, "arenas", value_absent());
    write_json_groups(out, "sizes", scan, BY_SIZE);
    write_json_groups(out, "classes", scan, BY_CONTENTS);
    write_json_groups(out, "groups", scan, FINEST_GROUPING);
    if (style->lists_all && scan->stacks)
        write_json_groups(out, "stacks", scan, BY_STACK | BY_CALLER);
    else if (style->lists_all)
        json_value(out, "stacks", value_absent());
    if (style->addresses) {
        AUTO_GROUPS struct group_list groups = {FINEST_GROUPING};
        const struct column_list columns = schema_json_columns(&block_schema);
        json_open(out, "addresses", '[');
        vec_each (block, &scan->heap.blocks) {
            struct block_row row = {*block};
            if (!is_listed(&groups, scan, style->addresses, &row))
                continue;
            json_open(out, NULL, '{');
            json_members(out, &columns, &row);
            json_close(out, '}');
        }
        json_close(out, ']');
    }
    json_end_line(out);
}
