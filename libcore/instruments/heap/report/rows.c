#include "libcore/instruments/heap/report/rows.h"

#include <inttypes.h>
#include <stdio.h>

#include "libcore/base/text.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

enum { BAR_CELLS = 16 };

static const char *bar_of(double percent)
{
    static const char full[BAR_CELLS + 1] = "||||||||||||||||";
    return full + BAR_CELLS - (int)(CLAMP(percent, 0.0, 100.0) * BAR_CELLS / 100 + 0.5);
}

#define ROW_TYPE struct block_group
GETTER(get_size, value_known(row->size))
GETTER(get_size_class, value_known(row->size_class < 0 ? -1 : INT64_C(16) << row->size_class))
GETTER(get_class, value_text(row->contents))
GETTER(get_caller, value_text(row->caller))
GETTER(get_blocks, value_unsigned(row->amounts[MEASURE_LIVE].blocks))
GETTER(get_bytes, value_unsigned(row->amounts[MEASURE_LIVE].bytes))
GETTER(get_peak_blocks, value_unsigned(row->amounts[MEASURE_PEAK].blocks))
GETTER(get_peak_bytes, value_unsigned(row->amounts[MEASURE_PEAK].bytes))
GETTER(get_total_blocks, value_unsigned(row->amounts[MEASURE_TOTAL].blocks))
GETTER(get_total_bytes, value_unsigned(row->amounts[MEASURE_TOTAL].bytes))
GETTER(get_bar, value_text(bar_of(row->percent)))
#undef ROW_TYPE

/* A column's `needs` has the grouping that it shows, or this bit. */
enum { HAS_HISTORY = 1 << 8 };

static const struct column group_schema_columns[] = {
    {"size", "SIZE", "of each block, in bytes", get_size, UNIT_COUNT, 9, .needs = BY_SIZE},
    {"size_class", "UP-TO", "blocks of up to this size, and more than half of it", get_size_class,
     UNIT_BYTES, 6, .needs = BY_SIZE_CLASS},
    {"blocks", "BLOCKS", "in use", get_blocks, UNIT_COUNT, 8, .drop = 1},
    {"bytes", "BYTES", "in use", get_bytes, UNIT_BYTES, 6},
    {"peak_blocks", "PEAK#", "blocks in use when the whole heap was at its peak", get_peak_blocks,
     UNIT_COUNT, 8, .drop = 4, .needs = HAS_HISTORY},
    {"peak_bytes", "PEAK", "bytes in use then", get_peak_bytes, UNIT_BYTES, 6,
     .needs = HAS_HISTORY},
    {"total_blocks", "TOTAL#", "blocks that were ever allocated", get_total_blocks, UNIT_COUNT, 9,
     .drop = 3, .needs = HAS_HISTORY},
    {"total_bytes", "TOTAL", "bytes that were", get_total_bytes, UNIT_BYTES, 6,
     .needs = HAS_HISTORY},
    {"share", "SHARE", "of all the bytes", get_bar, UNIT_TEXT, BAR_CELLS, 2,
     COLUMN_DISPLAY | COLUMN_UNSORTED},
    {"class", "CLASS", "a C++ class, string, or non-object", get_class, UNIT_TEXT, 24,
     .flags = COLUMN_STRETCH, .needs = BY_CONTENTS},
    {"caller", "ALLOCATED BY", "the innermost function outside the C and C++ libraries", get_caller,
     UNIT_TEXT, 24, .flags = COLUMN_STRETCH, .needs = BY_CALLER},
};

#define ROW_TYPE struct arena
GETTER(get_kind, value_text(row->is_main ? "main" : row->address ? "thread" : "mapped"))
GETTER(get_arena, value_if(row->address, value_unsigned(row->address)))
GETTER(get_used_blocks, value_unsigned(row->used.blocks))
GETTER(get_used, value_unsigned(row->used.bytes))
GETTER(get_cached_blocks, value_unsigned(row->cached.blocks))
GETTER(get_cached, value_unsigned(row->cached.bytes))
GETTER(get_fast_blocks, value_unsigned(row->fast.blocks))
GETTER(get_fast, value_unsigned(row->fast.bytes))
GETTER(get_free_blocks, value_unsigned(row->free.blocks))
GETTER(get_free, value_unsigned(row->free.bytes))
GETTER(get_top, value_unsigned(row->top_bytes))
GETTER(get_overhead, value_unsigned(row->overhead_bytes))
GETTER(get_system, value_unsigned(row->system_bytes))
GETTER(get_fragmentation,
       value_if(row->system_bytes > row->top_bytes,
                value_real(100.0 * (double)(row->cached.bytes + row->fast.bytes + row->free.bytes) /
                           (double)MAX(row->system_bytes - row->top_bytes, 1U))))
#undef ROW_TYPE

static const struct column arena_columns[] = {
    {"kind", "ARENA", "main, thread, or the blocks that are mapped apart", get_kind, UNIT_TEXT, 6},
    {"address", "ADDRESS", "of its state", get_arena, UNIT_ADDRESS, 12, .drop = 2},
    {"blocks", "BLOCKS", "in use", get_used_blocks, UNIT_COUNT},
    {"bytes", "IN-USE", "as much as they may hold", get_used, UNIT_BYTES},
    {"cached_blocks", "", "", get_cached_blocks, UNIT_COUNT, .flags = COLUMN_OPTIONAL},
    {"cached_bytes", "CACHED", "freed, and kept by a thread", get_cached, UNIT_BYTES},
    {"fast_blocks", "", "", get_fast_blocks, UNIT_COUNT, .flags = COLUMN_OPTIONAL},
    {"fast_bytes", "FAST", "freed, and in a fast bin", get_fast, UNIT_BYTES},
    {"free_blocks", "", "", get_free_blocks, UNIT_COUNT, .flags = COLUMN_OPTIONAL},
    {"free_bytes", "FREE", "freed, between blocks in use", get_free, UNIT_BYTES},
    {"top_bytes", "TOP", "free at its end", get_top, UNIT_BYTES},
    {"overhead_bytes", "HEADERS", "malloc's own", get_overhead, UNIT_BYTES, .drop = 1},
    {"system_bytes", "SYSTEM", "all of those", get_system, UNIT_BYTES},
    {"fragmentation_percent", "FRAG%", "the freed share of what is below the top",
     get_fragmentation, UNIT_PERCENT},
};

#define ROW_TYPE struct block_row
GETTER(get_address, value_unsigned(row->block.address))
GETTER(get_block_size, value_unsigned(row->block.size))
GETTER(get_block_class, value_text(row->contents))
GETTER(get_block_caller, value_text(row->caller))
#undef ROW_TYPE

static const struct column block_columns[] = {
    {"address", "ADDRESS", "where it begins", get_address, UNIT_ADDRESS, 12},
    {"size", "SIZE", "in bytes", get_block_size, UNIT_COUNT, 9},
    {"class", "CLASS", "a C++ class, string, or non-object", get_block_class, UNIT_TEXT, 20,
     .flags = COLUMN_ROOMY},
    {"caller", "ALLOCATED BY", "the innermost function outside the C and C++ libraries",
     get_block_caller, UNIT_TEXT, 24, .flags = COLUMN_STRETCH},
};

#define ROW_TYPE struct call_node
GETTER(get_node_bytes, value_unsigned(row->cost.total.weight))
GETTER(get_node_blocks, value_unsigned(row->cost.total.samples))
GETTER(get_node_share, value_real(cost_percent(&row->cost, row->cost.total)))

static const struct column node_columns[] = {
    {"bytes", "BYTES", "allocated by it and by what it called", get_node_bytes, UNIT_BYTES, 6},
    {"blocks", "BLOCKS", "the same in blocks", get_node_blocks, UNIT_COUNT, 8, .drop = 1},
    {"percent", "%", "of all the bytes", get_node_share, UNIT_PERCENT, 5, .drop = 2},
    CALL_NODE_LOCATION_COLUMNS,
};

const struct schema group_schema = SCHEMA(group_schema_columns),
                    arena_schema = SCHEMA(arena_columns), block_schema = SCHEMA(block_columns),
                    allocation_node_schema = SCHEMA(node_columns);

struct column_list group_columns(unsigned by, bool has_history, bool is_json)
{
    struct column_list list = (is_json ? schema_json_columns : schema_text_columns)(&group_schema);
    for (size_t i = list.count; i-- > 0;)
        if (list.items[i]->needs & ~(by | (has_history ? HAS_HISTORY : 0)))
            column_list_remove(&list, list.items[i]);
    return list;
}

struct sort_key group_order(enum measure measure, bool by_count)
{
    static const char *const keys[MEASURES][2] = {
        {"bytes", "blocks"}, {"peak_bytes", "peak_blocks"}, {"total_bytes", "total_blocks"}};
    return sort_key_natural(schema_column(&group_schema, keys[measure][by_count]));
}

void groups_fill(struct table *table, const struct group_list *groups)
{
    vec_each (group, &groups->items)
        table_add(table, group, group->key, 0);
}

void listing_write_first(struct buffer *out, const struct column_list *columns,
                         struct listing listing, size_t limit, size_t width)
{
    const size_t count = listing.lines.count;
    listing.lines.count = MIN(count, limit);
    buffer_add_char(out, '\n');
    layout_write_table(out, columns, &listing, width);
    if (count > limit)
        buffer_printf(out, "and %zu more; --all lists them\n", count - limit);
}

void groups_write_text(struct buffer *out, const struct group_list *groups, struct sort_key order,
                       size_t limit, size_t width)
{
    AUTO_TABLE struct table table = {0};
    const struct column_list columns = group_columns(groups->by, groups->has_history, false);
    groups_fill(&table, groups);
    AUTO_LISTING struct listing lines = table_list(&table, order);
    listing_write_first(out, &columns, lines, limit, width);
}

void groups_write_json(struct buffer *out, const char *key, const struct group_list *groups,
                       struct sort_key order, const struct stack_list *stacks)
{
    AUTO_TABLE struct table table = {0};
    const struct column_list columns = group_columns(groups->by, groups->has_history, true);
    groups_fill(&table, groups);
    AUTO_LISTING struct listing lines = table_list(&table, order);
    json_open(out, key, '[');
    vec_each (line, &lines.lines) {
        const struct block_group *group = line->row->data;
        json_open(out, NULL, '{');
        json_members(out, &columns, group);
        if (stacks)
            stack_write_json(out, "stack", stacks, group->stack);
        json_close(out, '}');
    }
    json_close(out, ']');
}

void amount_describe(struct buffer *out, struct alloc_log_amount amount)
{
    buffer_printf(out, "%" PRIu64 " block%s, %" PRIu64 " byte%s", amount.blocks,
                  plural(amount.blocks), amount.bytes, plural(amount.bytes));
}

void amount_write_json(struct buffer *out, const char *prefix, struct alloc_log_amount amount)
{
    char key[64];
    snprintf(key, sizeof key, "%sblocks", prefix);
    json_value(out, key, value_unsigned(amount.blocks));
    snprintf(key, sizeof key, "%sbytes", prefix);
    json_value(out, key, value_unsigned(amount.bytes));
}
