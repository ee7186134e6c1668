#pragma once

/* The memory of a process: rows of struct region and of struct region_total. */

#include "libcore/report/table.h"
#include "libcore/source/survey.h"

extern const struct schema region_schema, region_total_schema;

/* Each replaces the table's rows with ones that borrow from the survey. */
void regions_fill(struct table *table, const struct survey *survey);
void region_totals_fill(struct table *table, const struct survey *survey);

/* One line of totals, without its newline. */
void regions_describe(struct buffer *out, const struct survey *survey);

struct region_report {
    bool summary_only, interleaved, by_size;
    size_t width;
};

void regions_write_text(struct buffer *out, const struct survey *survey,
                        const struct region_report *report);
void regions_write_json(struct buffer *out, const struct survey *survey,
                        const struct region_report *report);
