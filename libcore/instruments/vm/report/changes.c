#include "libcore/base/text.h"
#include "libcore/instruments/vm/report/sections.h"
#include "libcore/report/json.h"

static const char *const words[] = {[CHANGE_APPEARED] = "appeared",
                                    [CHANGE_WENT] = "went",
                                    [CHANGE_GREW] = "grew",
                                    [CHANGE_SHRANK] = "shrank"};

/* The row of the total has no region. */
#define ROW_TYPE struct region_change
#define OF_REGION(value) (row->region ? (value) : value_absent())
GETTER(get_change, value_text(row->region ? words[row->kind] : "TOTAL"))
GETTER(get_type, OF_REGION(value_text(region_type_name(row->region->type))))
GETTER(get_start, OF_REGION(value_unsigned(row->start)))
GETTER(get_end, OF_REGION(value_unsigned(row->end)))
GETTER(get_virtual, value_unsigned(row->difference.virtual_bytes))
GETTER(get_resident, value_unsigned(row->difference.resident_bytes))
GETTER(get_dirty, value_unsigned(row->difference.dirty_bytes))
GETTER(get_swapped, value_unsigned(row->difference.swapped_bytes))
GETTER(get_hugetlb, value_unsigned(row->difference.hugetlb_bytes))
GETTER(get_now, value_unsigned(row->resident_bytes))
GETTER(get_path, OF_REGION(value_text(region_has_file(row->region) ? row->region->path : NULL)))
GETTER(get_detail, value_text(row->region && row->region->detail ? row->region->detail : ""))

static const struct column columns[] = {
    {"change", "CHANGE", "appeared, went, grew or shrank", get_change, UNIT_TEXT},
    {"type", "TYPE", "what the region is, or was", get_type, UNIT_TEXT},
    {"start", "START", "its first address", get_start, UNIT_ADDRESS, .width = 12, .drop = 2},
    {"end", "END", "the address after its last", get_end, UNIT_ADDRESS, .width = 12, .drop = 6},
    {"virtual_change_bytes", "VSIZE", "in its size", get_virtual, UNIT_CHANGE, .width = 7,
     .drop = 1},
    {"resident_change_bytes", "RSDNT", "in how much is in memory", get_resident, UNIT_CHANGE,
     .width = 7},
    {"dirty_change_bytes", "DIRTY", "in how much of that has been written to", get_dirty,
     UNIT_CHANGE, .width = 7, .drop = 3},
    {"swapped_change_bytes", "SWAP", "in how much is swapped out", get_swapped, UNIT_CHANGE,
     .width = 7, .drop = 4},
    {"hugetlb_change_bytes", "HUGETLB", "in its hugetlb pages", get_hugetlb, UNIT_CHANGE,
     .flags = COLUMN_OPTIONAL},
    {"resident_bytes", "NOW", "how much is in memory now", get_now, UNIT_BYTES, .width = 6,
     .drop = 5},
    {"path", "PATH", "the mapped file", get_path, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"detail", "DETAIL", "its file or thread", get_detail, UNIT_TEXT, .width = 20,
     .flags = COLUMN_STRETCH | COLUMN_CUT_START},
};

static const struct schema schema = SCHEMA(columns);

/* Of all regions, also those that only swapped. */
static struct region_change total_of(const struct region_comparison *comparison)
{
    const struct memory_use *now = &comparison->after->summary.total.use;
    const struct region_summary before = regions_summarize(&comparison->before->map, "");
    return (struct region_change){.resident_bytes = now->resident_bytes,
                                  .difference = memory_use_difference(now, &before.total.use)};
}

void changes_write_text(struct buffer *out, const struct region_comparison *comparison,
                        const struct region_style *style)
{
    const struct region_scan *scan = comparison->after;
    AUTO_VEC change_list rows = comparison->changes;
    vec_detach(&rows);
    vec_push(&rows, total_of(comparison));
    AUTO_TABLE struct table table = {0};
    text_add_line(
        out, "==== Changes in process %d (%s) at %s, after %s", scan->process.id.pid,
        scan->process.name, shown(value_integer(scan->time_ns), UNIT_DATE).text,
        shown(value_known(scan->time_ns - comparison->before->time_ns), UNIT_DURATION).text);
    vec_each (row, &rows) {
        if (style->in_pages) {
            memory_use_to_pages(&row->difference, scan->page_size);
            row->resident_bytes /= scan->page_size;
        }
        table_add(&table, row, 0, 0);
    }
    AUTO_LISTING struct listing listing = table_list(&table, (struct sort_key){0});
    if (comparison->changes.count)
        regions_write_table(out, &schema, &listing, style);
    else
        buffer_add_text(out, "No region has changed.\n");
}

void changes_write_json(struct buffer *out, const struct region_comparison *comparison)
{
    const struct region_change total = total_of(comparison);
    regions_begin_json(out, comparison->after);
    json_value(out, "since", value_integer(comparison->before->time_ns));
    json_open(out, "changes", '[');
    vec_each (change, &comparison->changes)
        json_object(out, NULL, &schema, change);
    json_close(out, ']');
    json_object(out, "total", &schema, &total);
    json_end_line(out);
}
