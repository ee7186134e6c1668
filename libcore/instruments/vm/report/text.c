
#include "libcore/base/text.h"
#include "libcore/instruments/vm/report/sections.h"
#include "libcore/report/layout.h"

void memory_use_to_pages(struct memory_use *use, uint64_t page_size)
{
    for (size_t i = 0; i < COUNT_OF(use->amounts); i++) {
        const int64_t amount = (int64_t)use->amounts[i], half = (int64_t)page_size / 2;
        use->amounts[i] = (uint64_t)((amount + (amount < 0 ? -half : half)) / (int64_t)page_size);
    }
}

void regions_write_table(struct buffer *out, const struct schema *schema,
                         const struct listing *listing, const struct region_style *style)
{
    struct column_list columns = schema_text_columns(schema);
    struct column in_pages[MAX_COLUMNS];
    for (size_t i = 0; style->in_pages && i < columns.count; i++) {
        in_pages[i] = *columns.items[i];
        if (in_pages[i].unit == UNIT_BYTES || in_pages[i].unit == UNIT_CHANGE)
            in_pages[i].unit = UNIT_COUNT;
        columns.items[i] = &in_pages[i];
    }
    layout_write_table(out, &columns, listing, style->width);
}

static void write_field(struct buffer *out, const char *label, const char *text)
{
    text_add_line(out, "%-12s%s", label, *text ? text : "-");
}

static void write_header(struct buffer *out, const struct region_scan *scan,
                         const struct region_style *style)
{
    const struct process_info *info = &scan->info;
    const struct region_total *total = &scan->summary.total;
    text_add_line(out, "Process:    %s [%d]", scan->process.name, scan->process.id.pid);
    write_field(out, "Path:", info->program);
    write_field(out, "Code type:",
                scan->word_size == 4 ? "32-bit"
                : scan->word_size    ? "64-bit"
                                     : "");
    write_field(out, "Date/Time:", shown(value_integer(scan->time_ns), UNIT_DATE).text);
    buffer_printf(out, "Report:     version %d\nPage size:  %s%s\n", REGION_REPORT_VERSION,
                  shown_bytes(scan->page_size).text,
                  style->in_pages ? "; the tables count pages" : "");
    buffer_printf(out, "Footprint:  %s that no file backs; %s resident, at its peak %s\n",
                  shown_bytes(info->footprint_bytes).text, shown_bytes(info->resident_bytes).text,
                  shown_bytes(info->peak_bytes).text);
    if (!total->is_rough) {
        buffer_add_text(out, "Memory:     ");
        regions_describe(out, total);
        buffer_add_char(out, '\n');
    }
    if (total->use.huge_bytes || total->use.hugetlb_bytes)
        buffer_printf(out, "Huge pages: %s transparent, %s hugetlb\n",
                      shown_bytes(total->use.huge_bytes).text,
                      shown_bytes(total->use.hugetlb_bytes).text);
    vec_each (warning, &scan->warnings)
        write_field(out, "Doubt:", *warning);
}

static struct listing list(const struct table *table, const struct schema *schema,
                           const struct region_style *style)
{
    return table_list(table, region_style_order(style, schema));
}

static void write_title(struct buffer *out, const char *title, const struct region_scan *scan)
{
    buffer_printf(out, "\n==== %s for process %d\n", title, scan->process.id.pid);
}

static void write_regions(struct buffer *out, const struct region_scan *scan,
                          const struct region_style *style, const char *title, uint8_t mask,
                          uint8_t bits)
{
    AUTO_TABLE struct table table = {0};
    regions_fill(&table, &scan->map, mask, bits);
    AUTO_LISTING struct listing listing = list(&table, &region_schema, style);
    write_title(out, title, scan);
    regions_write_table(out, &region_schema, &listing, style);
}

static void write_summary(struct buffer *out, const struct region_scan *scan,
                          const struct region_style *style)
{
    const struct region_summary *summary = &scan->summary;
    AUTO_TABLE struct table table = {0};
    const struct row total = {&summary->total};
    region_totals_fill(&table, summary->by_type, REGION_TYPE_COUNT);
    AUTO_LISTING struct listing listing = list(&table, &region_total_schema, style);
    vec_push(&listing.lines, (struct line){&total});
    write_title(out, "Summary", scan);
    regions_write_table(out, &region_total_schema, &listing, style);

    region_totals_fill(&table, summary->by_group, REGION_GROUP_COUNT);
    if (!table.rows.count)
        return;
    AUTO_LISTING struct listing groups = list(&table, &region_total_schema, style);
    buffer_add_text(out, "\nOf that total:\n");
    regions_write_table(out, &region_total_schema, &groups, style);
}

const struct sharer *region_sharers(const struct region_scan *scan, const struct region *region,
                                    size_t *count)
{
    const struct sharer *all = scan->sharers.items;
    const size_t first = vec_partition(&scan->sharers, i, all[i].region_start < region->start);
    *count = vec_partition(&scan->sharers, i, all[i].region_start <= region->start) - first;
    return *count ? all + first : NULL;
}

static void write_sharers(struct buffer *out, const struct region_scan *scan,
                          const struct region *region)
{
    size_t count;
    const struct sharer *sharers = region_sharers(scan, region, &count);
    buffer_add_text(out, !region_can_be_matched(region) ? "    who else maps it cannot be told"
                         : count                        ? "    also mapped by "
                                 : "    mapped by no other process that was read");
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "%s%d (", i ? ", " : "", sharers[i].pid);
        text_escape(out, sharers[i].name);
        buffer_add_char(out, ')');
    }
    buffer_add_char(out, '\n');
}

/* The table has one line for its titles and one for each row, and the sharers go in between. */
static void write_shared(struct buffer *out, const struct region_scan *scan,
                         const struct region_style *style)
{
    AUTO_TABLE struct table table = {0};
    AUTO_BUFFER struct buffer text = {0};
    vec_each (region, &scan->map.regions)
        if (region->shared)
            table_add(&table, region, region->start, 0);
    AUTO_LISTING struct listing listing = list(&table, &region_schema, style);
    regions_write_table(&text, &region_schema, &listing, style);
    write_title(out, "Shared regions", scan);
    char *rest = buffer_text(&text);
    buffer_printf(out, "%s\n", table.rows.count ? strsep(&rest, "\n") : "It has none.");
    vec_each (line, &listing.lines) {
        buffer_printf(out, "%s\n", strsep(&rest, "\n"));
        write_sharers(out, scan, line->row->data);
    }
}

static void count_pages(struct region_scan *scan)
{
    struct region_summary *summary = &scan->summary;
    vec_each (region, &scan->map.regions)
        memory_use_to_pages(&region->use, scan->page_size);
    for (size_t i = 0; i < REGION_TYPE_COUNT; i++)
        memory_use_to_pages(&summary->by_type[i].use, scan->page_size);
    for (size_t i = 0; i < REGION_GROUP_COUNT; i++)
        memory_use_to_pages(&summary->by_group[i].use, scan->page_size);
    memory_use_to_pages(&summary->total.use, scan->page_size);
}

void regions_write_text(struct buffer *out, struct region_scan *scan,
                        const struct region_style *style)
{
    const struct region_scan_options options =
        scan->error.kind ? (struct region_scan_options){0} : scan->options;
    const bool is_overview = !options.has_address && !options.finds_sharers;
    const bool lists_all = is_overview && !scan->error.kind && !style->summary_only;
    write_header(out, scan, style);
    if (lists_all && !style->keeps_apart)
        regions_coalesce(&scan->map);
    if (style->in_pages)
        count_pages(scan);

    if (options.has_address)
        address_write_text(out, scan, style);
    if (options.finds_sharers)
        write_shared(out, scan, style);
    if (lists_all && style->interleaved) {
        write_regions(out, scan, style, "Regions", 0, 0);
    } else if (lists_all) {
        write_regions(out, scan, style, "Non-writable regions", PROTECT_WRITE, 0);
        write_regions(out, scan, style, "Writable regions", PROTECT_WRITE, PROTECT_WRITE);
    }
    if (is_overview)
        write_summary(out, scan, style);
}
