/* heap --diff. A group's earlier amount is kept in the place of its peak, which a heap lacks. */

#include <inttypes.h>

#include "libcore/instruments/heap/report/scan_report.h"
#include "libcore/report/json.h"
#include "libcore/report/json_read.h"

#define BEFORE MEASURE_PEAK
#define MAX_AMOUNT (INT64_C(1) << 48)

enum { USUAL_ROWS = 40 };

static bool read_number(const struct json_item *item, const char *key, uint64_t *number)
{
    const struct value value = json_item_get(item, key, UNIT_COUNT);
    *number = (uint64_t)value.integer;
    return value.kind == VALUE_INTEGER && *number <= MAX_AMOUNT;
}

static const char *text_of(const struct json_item *item, const char *key)
{
    const struct value value = json_item_get(item, key, UNIT_TEXT);
    return value.kind == VALUE_TEXT ? value.text : NULL;
}

static bool take_group(void *context, const struct json_item *item, struct error *error)
{
    struct group_list *groups = &((struct heap_baseline *)context)->groups;
    struct alloc_log_amount amount;
    uint64_t size;
    if (!read_number(item, "size", &size) || !read_number(item, "blocks", &amount.blocks) ||
        !read_number(item, "bytes", &amount.bytes) || !text_of(item, "class"))
        return fail(error, ERROR_FAILED, "group %zu lacks a sound class, size or count",
                    groups->items.count + 1);
    const struct block_group like = {.size = (int64_t)size,
                                     .contents = text_of(item, "class"),
                                     .caller = text_of(item, "caller")};
    amount_add(&groups_find(groups, like)->amounts[BEFORE], amount);
    return true;
}

static bool take_header(void *context, const struct json_item *header, bool has_groups,
                        struct error *error)
{
    struct heap_baseline *baseline = context;
    const int64_t version = json_item_get(header, "format_version", UNIT_ID).integer;
    baseline->time_ns = MAX(json_item_get(header, "time", UNIT_TIME).integer, 0);
    baseline->pid = (pid_t)json_item_get(header, "pid", UNIT_ID).integer;
    if (version > HEAP_REPORT_VERSION)
        return fail(error, ERROR_FAILED, "it is of format version %" PRId64 ", from a later heap",
                    version);
    return has_groups || fail(error, ERROR_FAILED, "it lists no groups of blocks");
}

bool heap_baseline_read(struct heap_baseline *baseline, struct buffer *text, struct error *error)
{
    baseline->groups.by = FINEST_GROUPING;
    return json_read_report(text,
                            &(struct json_report_reader){.list_key = "groups",
                                                         .take_item = take_group,
                                                         .take_rest = take_header,
                                                         .context = baseline},
                            error);
}

static int64_t change_in_bytes(const struct block_group *group)
{
    return (int64_t)(group->amounts[MEASURE_LIVE].bytes - group->amounts[BEFORE].bytes);
}

static int64_t change_in_blocks(const struct block_group *group)
{
    return (int64_t)(group->amounts[MEASURE_LIVE].blocks - group->amounts[BEFORE].blocks);
}

#define ROW_TYPE struct block_group
GETTER(get_bytes, value_integer(change_in_bytes(row)))
GETTER(get_blocks, value_integer(change_in_blocks(row)))

static const struct column change_columns[] = {
    {"change_bytes", "CHANGE", "bytes more or fewer", get_bytes, UNIT_CHANGE},
    {"change_blocks", "CHANGE#", "blocks more or fewer", get_blocks, UNIT_COUNT},
};

static int compare_changes(const void *left, const void *right)
{
    const struct block_group *a = ((const struct line *)left)->row->data;
    const struct block_group *b = ((const struct line *)right)->row->data;
    return COMPARE(MAX(change_in_bytes(b), -MAX(change_in_bytes(b), -INT64_MAX)),
                   MAX(change_in_bytes(a), -MAX(change_in_bytes(a), -INT64_MAX)))
               ?: COMPARE(a - b, 0);
}

struct comparison {
    struct table table;
    struct listing listing;
    struct column_list columns;
    struct block_group total;
};

static void comparison_free(struct comparison *comparison)
{
    table_free(&comparison->table);
    listing_free(&comparison->listing);
}

static struct comparison compare(struct heap_baseline *baseline, const struct heap_scan *scan,
                                 bool is_json)
{
    struct comparison result = {
        .columns = group_columns(FINEST_GROUPING & ~(scan->stacks || is_json ? 0 : BY_CALLER),
                                 false, is_json)};
    column_list_remove(&result.columns, schema_column(&group_schema, "share"));
    for (size_t i = 0; i < COUNT_OF(change_columns); i++)
        column_list_insert(&result.columns, i, &change_columns[i]);
    groups_add_heap(&baseline->groups, &scan->heap, scan->stacks);
    vec_each (group, &baseline->groups.items) {
        amount_add(&result.total.amounts[MEASURE_LIVE], group->amounts[MEASURE_LIVE]);
        amount_add(&result.total.amounts[BEFORE], group->amounts[BEFORE]);
        if (change_in_blocks(group))
            table_add(&result.table, group, group->key, 0);
    }
    result.listing = table_list(&result.table, (struct sort_key){0});
    vec_sort(&result.listing.lines, compare_changes);
    return result;
}

void heap_write_changes_text(struct buffer *out, struct heap_baseline *baseline,
                             const struct heap_scan *scan, const struct scan_style *style)
{
    CLEANUP(comparison_free) struct comparison changes = compare(baseline, scan, false);
    scan_write_header(out, scan);
    buffer_printf(
        out, "Since %s: %+" PRId64 " blocks, %+" PRId64 " bytes\n",
        shown(value_if(baseline->time_ns, value_integer(baseline->time_ns)), UNIT_DATE).text,
        change_in_blocks(&changes.total), change_in_bytes(&changes.total));
    if (changes.listing.lines.count)
        listing_write_first(out, &changes.columns, changes.listing,
                            style->lists_all ? SIZE_MAX : USUAL_ROWS, style->width);
}

void heap_write_changes_json(struct buffer *out, struct heap_baseline *baseline,
                             const struct heap_scan *scan)
{
    CLEANUP(comparison_free) struct comparison changes = compare(baseline, scan, true);
    scan_begin_json(out, scan);
    json_value(out, "since", value_if(baseline->time_ns, value_integer(baseline->time_ns)));
    json_value(out, "change_blocks", get_blocks(&changes.total));
    json_value(out, "change_bytes", get_bytes(&changes.total));
    json_listing(out, "changes", &changes.columns, &changes.listing);
    json_end_line(out);
}
