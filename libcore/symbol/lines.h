#pragma once

/* Source lines, from DWARF. */

#include "libcore/symbol/image.h"

struct line_table;

/* NULL if the image has no line information. The image must outlive the table. */
struct line_table *line_table_open(struct image *image);
void line_table_close(struct line_table *table);

/* The source file of a linked address, or NULL. The name lives as long as the image. */
const char *line_table_find(struct line_table *table, uint64_t address, unsigned *line);
