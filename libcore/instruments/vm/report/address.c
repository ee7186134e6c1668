/* What is at one address. */

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/instruments/vm/report/sections.h"
#include "libcore/report/json.h"

/* Each is NULL if there is none. */
struct neighbours {
    const struct region *before, *region, *after;
    const struct region_part *part;
};

static struct neighbours neighbours_of(const struct region_map *map, uint64_t address)
{
    const size_t index = region_map_index(map, address);
    const struct region *region = region_map_find(map, address);
    const size_t next = index + (region != NULL);
    const size_t part = vec_partition(&map->parts, i, map->parts.items[i].end <= address);
    return (struct neighbours){
        .before = index ? &map->regions.items[index - 1] : NULL,
        .region = region,
        .after = next < map->regions.count ? &map->regions.items[next] : NULL,
        .part = part < map->parts.count && map->parts.items[part].start <= address
                    ? &map->parts.items[part]
                    : NULL,
    };
}

static void write_gap(struct buffer *out, const struct neighbours *near, uint64_t address)
{
    buffer_add_text(out, "It is in no region");
    if (near->before && near->after)
        buffer_printf(out, ", but in a gap of %s",
                      shown_bytes(near->after->start - near->before->end).text);
    buffer_add_text(out, ".\n");
    if (near->before)
        buffer_printf(out, "After:      %" PRIu64 " bytes past the end of the region below\n",
                      address - near->before->end);
    if (near->after)
        buffer_printf(out, "Before:     %" PRIu64 " bytes short of the region above\n",
                      near->after->start - address);
}

static void write_region(struct buffer *out, const char *label, const struct region_part *place,
                         uint64_t address)
{
    text_add_line(out, "%-12s%s, %" PRIu64 " bytes into its %s%s%s", label,
                  region_type_name(place->type), address - place->start,
                  shown_bytes(place->end - place->start).text, place->detail ? ": " : "",
                  place->detail ?: "");
}

static void write_facts(struct buffer *out, const struct address_facts *facts,
                        const struct neighbours *near, uint64_t address)
{
    const struct region *region = near->region;
    write_region(out, "Region:",
                 &(struct region_part){.start = region->start,
                                       .end = region->end,
                                       .type = region->type,
                                       .detail = region->detail},
                 address);
    if (near->part)
        write_region(out, "Part:", near->part, address);
    if (facts->has_page_state)
        buffer_printf(out, "Page:       %s\n", page_state_name(facts->page_state));
    if (region_has_file(region))
        buffer_printf(out, "Offset:     0x%" PRIx64 " in the file\n",
                      region->file_offset + (address - region->start));
    if (!facts->image)
        return;
    text_add_line(out, "Linked at:  0x%" PRIx64 " in %s", facts->linked_address, facts->image);
    text_add_line(out, "Section:    %s", facts->section ?: "-");
    if (facts->symbol)
        text_add_line(out, "Symbol:     %s + %" PRIu64, facts->symbol, facts->symbol_offset);
    else
        buffer_add_text(out, "Symbol:     -\n");
}

void address_write_text(struct buffer *out, const struct region_scan *scan,
                        const struct region_style *style)
{
    const uint64_t address = scan->options.address;
    const struct neighbours near = neighbours_of(&scan->map, address);
    const struct row rows[] = {{near.before}, {near.region}, {near.after}};
    AUTO_LISTING struct listing listing = {0};
    buffer_printf(out, "\n==== Address 0x%" PRIx64 " in process %d\n", address,
                  scan->process.id.pid);
    if (near.region)
        write_facts(out, &scan->address, &near, address);
    else
        write_gap(out, &near, address);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].data)
            vec_push(&listing.lines, (struct line){&rows[i]});
    buffer_add_char(out, '\n');
    regions_write_table(out, &region_schema, &listing, style);
}

void address_write_json(struct buffer *out, const struct region_scan *scan)
{
    const uint64_t address = scan->options.address;
    const struct address_facts *facts = &scan->address;
    const struct neighbours near = neighbours_of(&scan->map, address);
    json_open(out, "address", '{');
    json_cell(out, "address", value_unsigned(address), UNIT_ADDRESS);
    region_write_json(out, "before", scan, near.before);
    region_write_json(out, "region", scan, near.region);
    region_write_json(out, "after", scan, near.after);
    json_text(out, "page", facts->has_page_state ? page_state_name(facts->page_state) : NULL);
    json_text(out, "image", facts->image);
    json_cell(out, "linked_address", value_if(facts->image, value_unsigned(facts->linked_address)),
              UNIT_ADDRESS);
    json_text(out, "section", facts->section);
    json_text(out, "symbol", facts->symbol);
    json_value(out, "symbol_offset", value_if(facts->symbol, value_unsigned(facts->symbol_offset)));
    json_close(out, '}');
}
