#pragma once

/* The totals of file calls: rows of struct file_total. */

#include "libcore/instruments/files/model/file_totals.h"
#include "libcore/report/table.h"

struct file_section {
    const char *key, *title;
    struct schema schema;
};

extern const struct file_section file_sections[FILE_GROUPINGS];

/* The busiest first. */
struct sort_key file_section_order(enum file_grouping grouping);
/* Adds rows that borrow from the totals. A look-up that has failed only once is left out. */
void file_section_fill(struct table *table, const struct file_totals *totals,
                       enum file_grouping grouping);

/* On a terminal, which has a width, only the first rows of each section. */
void file_summary_write_text(struct buffer *out, const struct file_totals *totals, uint64_t lost,
                             size_t width);
void file_summary_write_json(struct buffer *out, const struct file_totals *totals, uint64_t lost);
