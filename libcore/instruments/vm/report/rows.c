#include "libcore/instruments/vm/report/rows.h"

#include <inttypes.h>

static const char *protection_text(uint8_t protection)
{
    static const char *const texts[] = {"---", "r--", "-w-", "rw-", "--x", "r-x", "-wx", "rwx"};
    return texts[protection % COUNT_OF(texts)];
}

static const char *share_mode(const struct region *region)
{
    const struct memory_use *use = &region->use;
    if (region->shared)
        return "SHM";
    if (!memory_in_use(use))
        return "NUL";
    return use->shared_bytes || use->anonymous_bytes < use->resident_bytes ? "COW" : "PRV";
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
GETTER(get_huge, value_unsigned(row->use.huge_bytes))
GETTER(get_max_protection, value_text(protection_text(row->max_protection)))
GETTER(get_share_mode, value_text(share_mode(row)))
GETTER(get_subtype, value_text(row->subtype))
GETTER(get_image, value_text(row->image))
GETTER(get_protection, value_text(protection_text(row->protection)))
GETTER(get_shared, value_flag(row->shared))
GETTER(get_path, value_text(region_has_file(row) ? row->path : NULL))
GETTER(get_offset, value_if(region_has_file(row), value_unsigned(row->file_offset)))
GETTER(get_deleted, value_flag(row->deleted))
GETTER(get_tid, value_if(row->tid, value_integer(row->tid)))
GETTER(get_detail, value_text(row->detail ?: ""))
#undef ROW_TYPE

static const struct column region_columns[] = {
    {"type", "TYPE", "what the region is", get_type, UNIT_TEXT, .width = 12},
    {"subtype", "SUBTYPE", "which kind of shared memory", get_subtype, UNIT_TEXT,
     .flags = COLUMN_OPTIONAL},
    {"start", "START", "its first address", get_start, UNIT_ADDRESS, .width = 12, .drop = 1},
    {"end", "END", "the address after its last", get_end, UNIT_ADDRESS, .width = 12, .drop = 6},
    {"virtual_bytes", "VSIZE", "its size", get_virtual, UNIT_BYTES, .width = 6, .drop = 2},
    {"resident_bytes", "RSDNT", "how much is in memory", get_resident, UNIT_BYTES, .width = 6},
    {"dirty_bytes", "DIRTY", "how much of that has been written to", get_dirty, UNIT_BYTES,
     .width = 6, .drop = 4},
    {"swapped_bytes", "SWAP", "how much is swapped out", get_swapped, UNIT_BYTES, .width = 6,
     .drop = 5},
    {"pss_bytes", "PSS", "resident, with each shared page divided among its users", get_pss,
     UNIT_BYTES, .width = 6, .drop = 7},
    {"hugetlb_bytes", "HUGETLB", "hugetlb pages, which do not count as resident", get_hugetlb,
     UNIT_BYTES, .flags = COLUMN_OPTIONAL},
    {"huge_bytes", "HUGE", "resident in transparent huge pages", get_huge, UNIT_BYTES,
     .flags = COLUMN_OPTIONAL},
    {"protection", "PRT", "read, write, execute", get_protection, UNIT_TEXT, .drop = 3},
    {"max_protection", "MAX", "what mprotect could make of that", get_max_protection, UNIT_TEXT,
     .drop = 9},
    {"share_mode", "SM", "PRV private, COW copied on a write, SHM shared, NUL without pages",
     get_share_mode, UNIT_TEXT, .width = 3, .drop = 8},
    {"shared", "SHARED", "writes are seen by others", get_shared, UNIT_TEXT,
     .flags = COLUMN_OPTIONAL},
    {"path", "PATH", "the mapped file", get_path, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"image", "IMAGE", "the program or library that it is a part of", get_image, UNIT_TEXT,
     .flags = COLUMN_OPTIONAL},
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
GETTER(get_count, value_if(!row->is_rough, value_unsigned(row->count)))
GETTER(sum_virtual, value_unsigned(row->use.virtual_bytes))
GETTER(sum_resident, value_unsigned(row->use.resident_bytes))
GETTER(sum_dirty, value_if(!row->is_rough, value_unsigned(row->use.dirty_bytes)))
GETTER(sum_swapped, value_unsigned(row->use.swapped_bytes))
GETTER(sum_pss, value_if(!row->is_rough, value_unsigned(row->use.pss_bytes)))
GETTER(sum_hugetlb, value_if(!row->is_rough, value_unsigned(row->use.hugetlb_bytes)))
GETTER(sum_huge, value_if(!row->is_rough, value_unsigned(row->use.huge_bytes)))
#undef ROW_TYPE

static const struct column total_columns[] = {
    {"type", "TYPE", "what the regions are", get_label, UNIT_TEXT, .width = 12},
    {"virtual_bytes", "VSIZE", "their size", sum_virtual, UNIT_BYTES, .width = 8, .drop = 1},
    {"resident_bytes", "RSDNT", "how much is in memory", sum_resident, UNIT_BYTES, .width = 8},
    {"dirty_bytes", "DIRTY", "how much of that has been written to", sum_dirty, UNIT_BYTES,
     .width = 8, .drop = 2},
    {"swapped_bytes", "SWAP", "how much is swapped out", sum_swapped, UNIT_BYTES, .width = 8,
     .drop = 3},
    {"pss_bytes", "PSS", "resident, with each shared page divided among its users", sum_pss,
     UNIT_BYTES, .width = 8, .drop = 4},
    {"hugetlb_bytes", "HUGETLB", "hugetlb pages, which do not count as resident", sum_hugetlb,
     UNIT_BYTES, .drop = 6},
    {"huge_bytes", "HUGE", "resident in transparent huge pages", sum_huge, UNIT_BYTES,
     .flags = COLUMN_OPTIONAL},
    {"count", "REGIONS", "how many there are", get_count, UNIT_COUNT, .drop = 5},
};

const struct schema region_total_schema = SCHEMA(total_columns);

#define ROW_TYPE struct region_node
#define OF_REGION(getter) (row->region ? getter(row->region) : value_absent())
GETTER(node_start, OF_REGION(get_start))
GETTER(node_protection, OF_REGION(get_protection))
GETTER(node_growth, value_integer(row->growth_bytes))

/* A node begins with its total, so those getters serve. */
static const struct column node_columns[] = {
    {"name", "WHAT", "a type, a file of that type, or a region", get_label, UNIT_TEXT, .width = 24,
     .flags = COLUMN_TREE | COLUMN_STRETCH | COLUMN_CUT_START},
    {"start", "START", "a region's first address", node_start, UNIT_ADDRESS, .width = 12,
     .drop = 3},
    {"protection", "PRT", "read, write, execute", node_protection, UNIT_TEXT, .drop = 6},
    {"virtual_bytes", "VSIZE", "its size", sum_virtual, UNIT_BYTES, .width = 6, .drop = 2},
    {"resident_bytes", "RSDNT", "how much is in memory", sum_resident, UNIT_BYTES, .width = 6},
    {"dirty_bytes", "DIRTY", "how much of that has been written to", sum_dirty, UNIT_BYTES,
     .width = 6, .drop = 4},
    {"swapped_bytes", "SWAP", "how much is swapped out", sum_swapped, UNIT_BYTES, .width = 6,
     .drop = 5},
    {"pss_bytes", "PSS", "resident, with each shared page divided among its users", sum_pss,
     UNIT_BYTES, .width = 6, .drop = 8},
    {"count", "REGIONS", "how many there are", get_count, UNIT_COUNT, .drop = 7},
    {"growth_bytes", "GROWTH", "more in memory or swap than at the first look", node_growth,
     UNIT_CHANGE, .width = 7, .drop = 1},
};

const struct schema region_node_schema = SCHEMA(node_columns);

void regions_fill(struct table *table, const struct region_map *map, uint8_t mask, uint8_t bits)
{
    table->rows.count = 0;
    vec_each (region, &map->regions)
        if ((region->protection & mask) == bits)
            table_add(table, region, region->start, 0);
}

void region_totals_fill(struct table *table, const struct region_total *totals, size_t count)
{
    table->rows.count = 0;
    for (size_t i = 0; i < count; i++)
        if (totals[i].count)
            table_add(table, &totals[i], i, 0);
}

void regions_describe(struct buffer *out, const struct region_total *total)
{
    const struct memory_use *use = &total->use;
    buffer_printf(out, "%" PRIu64 " regions, %s resident, %s dirty, %s swapped, %s virtual",
                  total->count, shown_bytes(use->resident_bytes).text,
                  shown_bytes(use->dirty_bytes).text, shown_bytes(use->swapped_bytes).text,
                  shown_bytes(use->virtual_bytes).text);
}

const char *page_state_name(enum page_state state)
{
    static const char *const names[PAGE_STATES] = {"untouched", "resident", "swapped"};
    return names[state];
}
