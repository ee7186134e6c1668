#include "libcore/symbol/lines.h"

#include "libcore/symbol/image_internal.h"

struct unit_range {
    uint64_t start, end;
    Dwarf_Die unit;
};

/* The units are indexed here because libdw relies on .debug_aranges, which clang leaves out. */
struct line_table {
    VEC(struct unit_range) ranges;
};

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(((const struct unit_range *)left)->start,
                   ((const struct unit_range *)right)->start);
}

static void add_unit(struct line_table *table, Dwarf_Die *unit)
{
    Dwarf_Addr base, start, end;
    /* The linker leaves the ranges of discarded functions at 0. */
    for (ptrdiff_t next = 0; (next = dwarf_ranges(unit, next, &base, &start, &end)) > 0;)
        if (start && start < end)
            vec_push(&table->ranges, (struct unit_range){start, end, *unit});
}

struct line_table *line_table_open(struct image *image)
{
    GElf_Shdr header;
    Dwarf *dwarf = image_section(image, ".debug_line", &header) ? image_dwarf(image) : NULL;
    if (!dwarf)
        return NULL;
    struct line_table *table = alloc_zeroed(1, sizeof *table);
    Dwarf_Die unit;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0;)
        if (unit.addr)
            add_unit(table, &unit);
    vec_sort(&table->ranges, compare_starts);
    return table;
}

void line_table_close(struct line_table *table)
{
    if (table)
        vec_free(&table->ranges);
    free(table);
}

static int compare_address(const void *key, const void *item)
{
    const uint64_t address = *(const uint64_t *)key;
    const struct unit_range *range = item;
    return address < range->start ? -1 : address >= range->end;
}

const char *line_table_find(struct line_table *table, uint64_t address, unsigned *line)
{
    struct unit_range *range = table->ranges.count
                                   ? bsearch(&address, table->ranges.items, table->ranges.count,
                                             sizeof *range, compare_address)
                                   : NULL;
    Dwarf_Line *row = range ? dwarf_getsrc_die(&range->unit, address) : NULL;
    int number = 0;
    if (!row || dwarf_lineno(row, &number) != 0 || number <= 0)
        return NULL;
    *line = (unsigned)number;
    return dwarf_linesrc(row, NULL, NULL);
}
