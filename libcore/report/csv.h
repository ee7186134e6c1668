#pragma once

/*
 * Writes rows as CSV, with JSON's keys and numbers; an unknown value is an empty cell. Text is
 * escaped as for a terminal, and gets a ' in front where a spreadsheet would take it for a formula.
 */

#include "libcore/report/table.h"

/* Each line starts with one more cell, called `first_key`, which is the same for all rows. */
void csv_write_titles(struct buffer *out, const char *first_key, const struct column_list *columns);
void csv_write_listing(struct buffer *out, int64_t first_cell, const struct column_list *columns,
                       const struct listing *listing);
