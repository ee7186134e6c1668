#pragma once

/* The memory of a process: rows of struct region, struct region_total and struct region_node. */

#include "libcore/instruments/vm/model/tree.h"
#include "libcore/report/table.h"

extern const struct schema region_schema, region_total_schema, region_node_schema;

/*
 * Each replaces the table's rows with borrowed ones. The first takes the regions whose protection
 * has exactly these of the bits in `mask`, and the second the totals that have any region.
 */
void regions_fill(struct table *table, const struct region_map *map, uint8_t mask, uint8_t bits);
void region_totals_fill(struct table *table, const struct region_total *totals, size_t count);

/* One line of totals, without its newline. */
void regions_describe(struct buffer *out, const struct region_total *total);
const char *page_state_name(enum page_state state);
