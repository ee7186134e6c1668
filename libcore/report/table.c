#include "libcore/report/table.h"

#include <assert.h>

enum { SORT_KEYS = 2 };

/* Why the filter keeps a row. */
enum { MATCHES = 1 << 0, ABOVE_MATCH = 1 << 1, BELOW_MATCH = 1 << 2 };

/* A row that passed the filter, with its sort values fetched once. */
struct entry {
    uint32_t index, parent;
    struct value values[SORT_KEYS];
};

void table_free(struct table *table)
{
    vec_free(&table->rows);
}

uint32_t table_add_child(struct table *table, uint32_t parent, const void *data, uint64_t key,
                         unsigned flags)
{
    assert(parent == NO_PARENT || parent < table->rows.count);
    vec_push(&table->rows,
             (struct row){.data = data, .key = key, .parent = parent, .flags = flags});
    return (uint32_t)table->rows.count - 1;
}

uint32_t table_add(struct table *table, const void *data, uint64_t key, unsigned flags)
{
    return table_add_child(table, NO_PARENT, data, key, flags);
}

struct sort_key sort_key_natural(const struct column *column)
{
    const enum unit unit = column->unit;
    return (struct sort_key){column, unit != UNIT_TEXT && unit != UNIT_ID && unit != UNIT_TIME &&
                                         unit != UNIT_ADDRESS};
}

bool sort_key_parse(const struct schema *schema, const char *text, struct sort_key *key,
                    struct error *error)
{
    const bool has_sign = *text == '+' || *text == '-';
    const struct column *column = schema_find(schema, text + has_sign, error);
    if (!column)
        return false;
    if (column->flags & COLUMN_UNSORTED)
        return fail(error, ERROR_USAGE, "rows cannot be sorted by %s; choose another column",
                    column->key);
    *key = has_sign ? (struct sort_key){column, *text == '+'} : sort_key_natural(column);
    return true;
}

void listing_free(struct listing *listing)
{
    vec_free(&listing->lines);
}

size_t listing_parent(const struct listing *listing, size_t index)
{
    const struct line *lines = listing->lines.items;
    size_t parent = index;
    while (lines[index].depth && lines[parent].depth >= lines[index].depth)
        parent--;
    return parent;
}

static bool matches(const struct row *row, const struct query *query, struct buffer *scratch)
{
    for (size_t i = 0; i < query->searched->count; i++)
        if (strcasestr(column_text(query->searched->items[i], row->data, scratch), query->filter))
            return true;
    return false;
}

/* For each row, why it is kept; 0 if the filter drops it. */
static uint8_t *apply_filter(const struct table *table, const struct query *query)
{
    const struct row *rows = table->rows.items;
    uint8_t *reasons = alloc_zeroed(table->rows.count, 1);
    if (!query->filter || !*query->filter)
        return memset(reasons, MATCHES, table->rows.count);

    AUTO_BUFFER struct buffer scratch = {0};
    for (size_t i = 0; i < table->rows.count; i++) {
        if (matches(&rows[i], query, &scratch))
            reasons[i] |= MATCHES;
        if (rows[i].parent != NO_PARENT && reasons[rows[i].parent])
            reasons[i] |= BELOW_MATCH;
    }
    for (size_t i = table->rows.count; i-- > 0;)
        if (rows[i].parent != NO_PARENT && reasons[i] & (MATCHES | ABOVE_MATCH))
            reasons[rows[i].parent] |= ABOVE_MATCH;
    return reasons;
}

/* Groups siblings, with the roots first since NO_PARENT + 1 is 0, and sorts each group. */
static int compare_entries(const void *left, const void *right, void *context)
{
    const struct entry *a = left, *b = right;
    const struct sort_key *keys = context;
    if (a->parent != b->parent)
        return COMPARE(a->parent + 1, b->parent + 1);
    for (size_t i = 0; i < SORT_KEYS; i++) {
        const bool has_a = a->values[i].kind != VALUE_ABSENT;
        const bool has_b = b->values[i].kind != VALUE_ABSENT;
        if (has_a != has_b)
            return has_a ? -1 : 1;
        const int order =
            has_a ? value_compare(a->values[i], b->values[i], keys[i].column->unit) : 0;
        if (order)
            return keys[i].descending ? COMPARE(0, order) : order;
    }
    return COMPARE(a->index, b->index);
}

static struct entry *sorted_entries(const struct table *table, const struct query *query,
                                    const uint8_t *reasons, size_t *count)
{
    struct entry *entries = alloc_zeroed(table->rows.count, sizeof *entries);
    bool needs_sorting = query->sort[0].column;
    *count = 0;
    for (uint32_t i = 0; i < table->rows.count; i++) {
        if (!reasons[i])
            continue;
        const struct row *row = &table->rows.items[i];
        struct entry *entry = &entries[(*count)++];
        *entry = (struct entry){.index = i, .parent = row->parent};
        needs_sorting |= row->parent != NO_PARENT;
        for (size_t key = 0; key < SORT_KEYS; key++)
            if (query->sort[key].column)
                entry->values[key] = query->sort[key].column->get(row->data);
    }
    if (needs_sorting)
        qsort_r(entries, *count, sizeof *entries, compare_entries, (void *)query->sort);
    return entries;
}

static bool is_folded(const struct row *row, const struct query *query, uint8_t reason)
{
    if (!query->folds)
        return false;
    const union map_value *choice = map_find(query->folds, row->key);
    return choice ? choice->number : row->flags & ROW_FOLDED && !(reason & ABOVE_MATCH);
}

/* False, with a part of the listing made, if the table turns out to be a tree. */
static bool list_unsorted(const struct table *table, struct listing *listing)
{
    listing->lines.count = 0;
    listing->is_tree = false;
    vec_reserve(&listing->lines, table->rows.count);
    vec_each (row, &table->rows) {
        if (row->parent != NO_PARENT)
            return false;
        vec_push(&listing->lines, (struct line){.row = row});
    }
    return true;
}

void table_query(const struct table *table, const struct query *query, struct listing *listing)
{
    if (!query->sort[0].column && !*(query->filter ?: "") && list_unsorted(table, listing))
        return;
    size_t count;
    AUTO_FREE uint8_t *reasons = apply_filter(table, query);
    AUTO_FREE struct entry *entries = sorted_entries(table, query, reasons, &count);

    /* Where each row's children start in `entries`; 0, the place of a root, means none. */
    AUTO_FREE size_t *first_child = alloc_zeroed(table->rows.count, sizeof *first_child);
    for (size_t i = count; i-- > 0 && entries[i].parent != NO_PARENT;)
        first_child[entries[i].parent] = i;

    listing->lines.count = 0;
    listing->is_tree = count && entries[count - 1].parent != NO_PARENT;

    /* Depth first, with a stack of its own because a call tree can be thousands of levels deep. */
    AUTO_VEC VEC(size_t) path = {0};
    if (count)
        vec_push(&path, 0);
    for (uint32_t parent = NO_PARENT; path.count;) {
        const size_t position = path.items[path.count - 1]++;
        if (position == count || entries[position].parent != parent) {
            path.count--;
            parent = parent == NO_PARENT ? parent : table->rows.items[parent].parent;
            continue;
        }
        const uint32_t index = entries[position].index;
        struct line line = {.row = &table->rows.items[index],
                            .depth = (uint32_t)path.count - 1,
                            .has_children = first_child[index]};
        line.folded = line.has_children && is_folded(line.row, query, reasons[index]);
        vec_push(&listing->lines, line);
        if (line.has_children && !line.folded) {
            vec_push(&path, first_child[index]);
            parent = index;
        }
    }
}

struct listing table_list(const struct table *table, struct sort_key order)
{
    struct listing listing = {0};
    table_query(table, &(struct query){.sort = {order}}, &listing);
    return listing;
}
