#pragma once

/* What the reports share. Only this folder includes this. */

#include "libcore/instruments/vm/report/report.h"

/* A table whose sizes count pages if the style says so; its rows have to count them too. */
void regions_write_table(struct buffer *out, const struct schema *schema,
                         const struct listing *listing, const struct region_style *style);
/* Amounts may be signed. */
void memory_use_to_pages(struct memory_use *use, uint64_t page_size);

/* The members that say whose memory it is, and what is in doubt. */
void regions_begin_json(struct buffer *out, const struct region_scan *scan);
void region_write_json(struct buffer *out, const char *key, const struct region_scan *scan,
                       const struct region *region);

/* The first of a region's sharers, and how many it has. */
const struct sharer *region_sharers(const struct region_scan *scan, const struct region *region,
                                    size_t *count);

void address_write_text(struct buffer *out, const struct region_scan *scan,
                        const struct region_style *style);
void address_write_json(struct buffer *out, const struct region_scan *scan);
