#include "libcore/tables/regions.h"

#include "libcore/base/text.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

static const char *protection_text(uint8_t protection)
{
    static const char *const texts[] = {"---", "r--", "-w-", "rw-", "--x", "r-x", "-wx", "rwx"};
    return texts[protection % COUNT_OF(texts)];
}

#define ROW_TYPE struct region
GETTER(get_type, value_text(region_type_name(row->type)))
GETTER(get_start, value_unsigned(row->start))
GETTER(get_end, value_unsigned(row->end))
GETTER(get_virtual, value_unsigned(row->use.virtual_bytes))
GETTER(get_resident, value_unsigned(row->use.resident_bytes))
GETTER(get_dirty, value_unsigned(row->use.dirty_bytes))
GETTER(get_swapped, value_unsigned(row->use.swapped_bytes))
GETTER(get_pss, value_unsigned(row->use.pss_bytes))
GETTER(get_hugetlb, value_unsigned(row->use.hugetlb_bytes))
GETTER(get_protection, value_text(protection_text(row->protection)))
GETTER(get_shared, value_flag(row->shared))
GETTER(get_path, value_text(region_has_file(row) ? row->path : NULL))
GETTER(get_offset, value_if(region_has_file(row), value_unsigned(row->file_offset)))
GETTER(get_deleted, value_flag(row->deleted))
GETTER(get_tid, value_if(row->tid, value_integer(row->tid)))
GETTER(get_detail, value_text(row->detail ?: ""))
#undef ROW_TYPE

static const struct column region_columns[] = {
    {"type", "TYPE", "what the region is", get_type, UNIT_TEXT, .width = 9},
    {"start", "START", "its first address", get_start, UNIT_ADDRESS, .width = 12, .dispense = 1},
    {"end", "END", "the address after its last", get_end, UNIT_ADDRESS, .width = 12, .dispense = 6},
    {"virtual_bytes", "VSIZE", "its size", get_virtual, UNIT_BYTES, .width = 6, .dispense = 2},
    {"resident_bytes", "RSDNT", "how much is in memory", get_resident, UNIT_BYTES, .width = 6},
    {"dirty_bytes", "DIRTY", "how much of that has been written to", get_dirty, UNIT_BYTES,
     .width = 6, .dispense = 4},
    {"swapped_bytes", "SWAP", "how much is swapped out", get_swapped, UNIT_BYTES, .width = 6,
     .dispense = 5},
    {"pss_bytes", "PSS", "resident, with each shared page divided among its users", get_pss,
     UNIT_BYTES, .width = 6, .dispense = 7},
    {"hugetlb_bytes", "HUGETLB", "hugetlb pages, which do not count as resident", get_hugetlb,
     UNIT_BYTES, .flags = COLUMN_OPTIONAL},
    {"protection", "PRT", "read, write, execute", get_protection, UNIT_TEXT, .dispense = 3},
    {"shared", "SHARED", "writes are seen by others", get_shared, UNIT_TEXT,
     .flags = COLUMN_OPTIONAL},
    {"path", "PATH", "the mapped file", get_path, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"offset", "OFFSET", "where in the file it starts", get_offset, UNIT_COUNT,
     .flags = COLUMN_OPTIONAL},
    {"deleted", "DELETED", "the file has been unlinked", get_deleted, UNIT_TEXT,
     .flags = COLUMN_OPTIONAL},
    {"tid", "TID", "the thread whose stack or guard it is", get_tid, UNIT_ID,
     .flags = COLUMN_OPTIONAL},
    {"detail", "DETAIL", "its file or thread", get_detail, UNIT_TEXT, .width = 22,
     .flags = COLUMN_STRETCH | COLUMN_CUT_START},
};

const struct schema region_schema = SCHEMA(region_columns);

#define ROW_TYPE struct region_total
GETTER(get_label, value_text(row->label))
GETTER(get_count, value_unsigned(row->count))
GETTER(sum_virtual, value_unsigned(row->use.virtual_bytes))
GETTER(sum_resident, value_unsigned(row->use.resident_bytes))
GETTER(sum_dirty, value_unsigned(row->use.dirty_bytes))
GETTER(sum_swapped, value_unsigned(row->use.swapped_bytes))
GETTER(sum_pss, value_unsigned(row->use.pss_bytes))
GETTER(sum_hugetlb, value_unsigned(row->use.hugetlb_bytes))

static const struct column total_columns[] = {
    {"type", "TYPE", "what the regions are", get_label, UNIT_TEXT, .width = 9},
    {"virtual_bytes", "VSIZE", "their size", sum_virtual, UNIT_BYTES, .width = 8, .dispense = 1},
    {"resident_bytes", "RSDNT", "how much is in memory", sum_resident, UNIT_BYTES, .width = 8},
    {"dirty_bytes", "DIRTY", "how much of that has been written to", sum_dirty, UNIT_BYTES,
     .width = 8, .dispense = 2},
    {"swapped_bytes", "SWAP", "how much is swapped out", sum_swapped, UNIT_BYTES, .width = 8,
     .dispense = 3},
    {"pss_bytes", "PSS", "resident, with each shared page divided among its users", sum_pss,
     UNIT_BYTES, .width = 8, .dispense = 4},
    {"hugetlb_bytes", "HUGETLB", "hugetlb pages, which do not count as resident", sum_hugetlb,
     UNIT_BYTES, .width = 8, .dispense = 6},
    {"count", "REGIONS", "how many there are", get_count, UNIT_COUNT, .width = 8, .dispense = 5},
};

const struct schema region_total_schema = SCHEMA(total_columns);

/* The regions whose protection has exactly these of the bits in `mask`. */
static void fill_matching(struct table *table, const struct survey *survey, uint8_t mask,
                          uint8_t bits)
{
    table->rows.count = 0;
    vec_each (region, &survey->map.regions)
        if ((region->protection & mask) == bits)
            table_add(table, region, region->start, 0);
}

void regions_fill(struct table *table, const struct survey *survey)
{
    fill_matching(table, survey, 0, 0);
}

void region_totals_fill(struct table *table, const struct survey *survey)
{
    table->rows.count = 0;
    for (enum region_type type = 0; type < REGION_TYPE_COUNT; type++)
        if (survey->summary.by_type[type].count)
            table_add(table, &survey->summary.by_type[type], type, 0);
}

void regions_describe(struct buffer *out, const struct survey *survey)
{
    const struct memory_use *use = &survey->summary.total.use;
    buffer_printf(out, "%zu regions, %s resident, %s dirty, %s swapped, %s virtual",
                  survey->map.regions.count,
                  shown(value_unsigned(use->resident_bytes), UNIT_BYTES).text,
                  shown(value_unsigned(use->dirty_bytes), UNIT_BYTES).text,
                  shown(value_unsigned(use->swapped_bytes), UNIT_BYTES).text,
                  shown(value_unsigned(use->virtual_bytes), UNIT_BYTES).text);
}

static struct sort_key order_of(const struct schema *schema, const struct region_report *report)
{
    return report->by_size ? sort_key_natural(schema_column(schema, "virtual_bytes"))
                           : (struct sort_key){0};
}

static void write_regions(struct buffer *out, const struct survey *survey,
                          const struct region_report *report, const char *title, uint8_t mask,
                          uint8_t bits)
{
    AUTO_TABLE struct table table = {0};
    fill_matching(&table, survey, mask, bits);
    buffer_printf(out, "\n==== %s for process %d\n", title, survey->process.id.pid);
    layout_write_sorted(out, &region_schema, &table, order_of(&region_schema, report),
                        report->width);
}

static void write_summary(struct buffer *out, const struct survey *survey,
                          const struct region_report *report)
{
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = {0};
    const struct column_list columns = schema_text_columns(&region_total_schema);
    region_totals_fill(&table, survey);
    table_query(&table, &(struct query){.sort = {order_of(&region_total_schema, report)}},
                &listing);
    const struct row total = {.data = &survey->summary.total};
    vec_push(&listing.lines, (struct line){.row = &total});
    buffer_printf(out, "\n==== Summary for process %d\n", survey->process.id.pid);
    layout_write_table(out, &columns, &listing, report->width);
}

void regions_write_text(struct buffer *out, const struct survey *survey,
                        const struct region_report *report)
{
    buffer_add_text(out, "Process:    ");
    text_escape(out, survey->process.name);
    buffer_printf(out, " [%d]\nPath:       ", survey->process.id.pid);
    text_escape(out, *survey->program ? survey->program : "-");
    buffer_printf(out, "\nPage size:  %s\nMemory:     ",
                  shown(value_unsigned(survey->page_size), UNIT_BYTES).text);
    regions_describe(out, survey);
    buffer_add_char(out, '\n');

    if (report->interleaved && !report->summary_only) {
        write_regions(out, survey, report, "Regions", 0, 0);
    } else if (!report->summary_only) {
        write_regions(out, survey, report, "Non-writable regions", PROTECT_WRITE, 0);
        write_regions(out, survey, report, "Writable regions", PROTECT_WRITE, PROTECT_WRITE);
    }
    write_summary(out, survey, report);
}

void regions_write_json(struct buffer *out, const struct survey *survey,
                        const struct region_report *report)
{
    AUTO_TABLE struct table table = {0};
    json_open(out, NULL, '{');
    json_value(out, "time", value_integer(survey->time_ns), UNIT_TIME);
    json_value(out, "pid", value_integer(survey->process.id.pid), UNIT_ID);
    json_value(out, "name", value_text(survey->process.name), UNIT_TEXT);
    json_value(out, "path", value_text(*survey->program ? survey->program : NULL), UNIT_TEXT);
    json_value(out, "page_bytes", value_unsigned(survey->page_size), UNIT_BYTES);
    if (!report->summary_only) {
        regions_fill(&table, survey);
        json_sorted(out, "regions", &region_schema, &table, order_of(&region_schema, report));
    }
    region_totals_fill(&table, survey);
    json_sorted(out, "summary", &region_total_schema, &table,
                order_of(&region_total_schema, report));
    json_object(out, "total", &region_total_schema, &survey->summary.total);
    json_end_line(out);
}
