#include "libcore/report/json.h"

#include "libcore/instruments/vm/report/sections.h"

static void write_parts(struct buffer *out, const struct region_map *map,
                        const struct region *region)
{
    json_open(out, "parts", '[');
    for (size_t i = 0; i < region->part_count; i++) {
        const struct region_part *part = &map->parts.items[region->first_part + i];
        json_open(out, NULL, '{');
        json_text(out, "type", region_type_name(part->type));
        json_cell(out, "start", value_unsigned(part->start), UNIT_ADDRESS);
        json_cell(out, "end", value_unsigned(part->end), UNIT_ADDRESS);
        json_value(out, "tid", value_if(part->tid, value_integer(part->tid)));
        json_text(out, "detail", part->detail);
        json_close(out, '}');
    }
    json_close(out, ']');
}

static void write_sharers(struct buffer *out, const struct region_scan *scan,
                          const struct region *region)
{
    size_t count;
    const struct sharer *sharers = region_sharers(scan, region, &count);
    if (!region_can_be_matched(region)) {
        json_value(out, "shared_with", value_absent());
        return;
    }
    json_open(out, "shared_with", '[');
    for (size_t i = 0; i < count; i++) {
        json_open(out, NULL, '{');
        json_value(out, "pid", value_integer(sharers[i].pid));
        json_text(out, "name", sharers[i].name);
        json_close(out, '}');
    }
    json_close(out, ']');
}

void region_write_json(struct buffer *out, const char *key, const struct region_scan *scan,
                       const struct region *region)
{
    if (!region) {
        json_value(out, key, value_absent());
        return;
    }
    const struct column_list columns = schema_json_columns(&region_schema);
    json_open(out, key, '{');
    json_members(out, &columns, region);
    if (region->part_count)
        write_parts(out, &scan->map, region);
    if (region->shared && scan->options.finds_sharers)
        write_sharers(out, scan, region);
    json_close(out, '}');
}

void regions_begin_json(struct buffer *out, const struct region_scan *scan)
{
    const struct process_info *info = &scan->info;
    json_open(out, NULL, '{');
    json_value(out, "format_version", value_integer(REGION_REPORT_VERSION));
    json_value(out, "time", value_integer(scan->time_ns));
    json_value(out, "pid", value_integer(scan->process.id.pid));
    json_text(out, "name", scan->process.name);
    json_text(out, "path", *info->program ? info->program : NULL);
    json_value(out, "bits", value_if(scan->word_size, value_integer(scan->word_size * 8)));
    json_value(out, "page_bytes", value_unsigned(scan->page_size));
    json_value(out, "footprint_bytes", value_unsigned(info->footprint_bytes));
    json_value(out, "peak_resident_bytes", value_unsigned(info->peak_bytes));
    json_open(out, "doubts", '[');
    vec_each (warning, &scan->warnings)
        json_text(out, NULL, *warning);
    json_close(out, ']');
}

struct sort_key region_style_order(const struct region_style *style, const struct schema *schema)
{
    return style->by_size ? sort_key_natural(schema_column(schema, "virtual_bytes"))
                          : (struct sort_key){0};
}

static void write_regions(struct buffer *out, const struct region_scan *scan,
                          const struct region_style *style)
{
    AUTO_TABLE struct table table = {0};
    regions_fill(&table, &scan->map, 0, 0);
    AUTO_LISTING struct listing listing =
        table_list(&table, region_style_order(style, &region_schema));
    json_open(out, "regions", '[');
    vec_each (line, &listing.lines)
        region_write_json(out, NULL, scan, line->row->data);
    json_close(out, ']');
}

static void write_summary(struct buffer *out, const struct region_summary *summary,
                          const struct region_style *style)
{
    AUTO_TABLE struct table table = {0};
    region_totals_fill(&table, summary->by_type, REGION_TYPE_COUNT);
    json_sorted(out, "summary", &region_total_schema, &table,
                region_style_order(style, &region_total_schema));
    for (size_t i = 0; i < REGION_GROUP_COUNT; i++)
        json_object(out, summary->by_group[i].label, &region_total_schema, &summary->by_group[i]);
}

void regions_write_json(struct buffer *out, const struct region_scan *scan,
                        const struct region_style *style)
{
    regions_begin_json(out, scan);
    if (scan->error.kind) {
        json_text(out, "error", scan->error.text);
        json_value(out, "regions", value_absent());
    } else {
        if (scan->options.has_address)
            address_write_json(out, scan);
        if (!style->summary_only)
            write_regions(out, scan, style);
        write_summary(out, &scan->summary, style);
    }
    json_object(out, "total", &region_total_schema, &scan->summary.total);
    json_end_line(out);
}
