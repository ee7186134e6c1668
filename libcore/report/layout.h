#pragma once

/* Lays out columns side by side as lines of text, for a pipe, a terminal and the live view. */

#include "libcore/report/table.h"

#define UNLIMITED_WIDTH SIZE_MAX

struct layout {
    struct column_list columns;
    size_t widths[MAX_COLUMNS];
    bool cuts;             /* text is cut to its width; otherwise it pushes the rest along */
    bool is_tree;          /* rows have room for a fold marker */
    uint32_t hidden_depth; /* levels of indentation left out, when a tree is scrolled sideways */
    struct buffer scratch;
};

/* Starts with each column as wide as it is declared, or as its title. */
void layout_init(struct layout *layout, const struct column_list *columns);
void layout_free(struct layout *layout);
#define AUTO_LAYOUT CLEANUP(layout_free)

/* Widens the columns to hold these lines. A live view leaves out text, to keep its widths steady.
 */
void layout_measure(struct layout *layout, const struct line *lines, size_t count, bool text_too);
/* Drops and stretches columns to fill `width`. The column `kept`, if any, is dropped last. */
void layout_fit(struct layout *layout, size_t width, const struct column *kept);

/* One cell of a line, or of the titles if `line` is NULL: escaped, and padded to its width. */
void layout_write_cell(struct layout *layout, struct buffer *out, size_t index,
                       const struct line *line);
/* All cells, without trailing blanks, and a newline. */
void layout_write_line(struct layout *layout, struct buffer *out, const struct line *line);
void layout_write_row(struct layout *layout, struct buffer *out, const void *data);

/* Initialises a layout that fits the listing into `width` cells, and writes the titles. */
void layout_begin_table(struct layout *layout, struct buffer *out,
                        const struct column_list *columns, const struct listing *listing,
                        size_t width);
/* A whole table under its titles, in at most `width` cells. */
void layout_write_table(struct buffer *out, const struct column_list *columns,
                        const struct listing *listing, size_t width);
/* The same with a schema's usual columns, in an order. */
void layout_write_sorted(struct buffer *out, const struct schema *schema, const struct table *table,
                         struct sort_key order, size_t width);
