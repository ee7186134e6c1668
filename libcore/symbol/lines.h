#pragma once

/* Looks up the source line and the inlined calls at an address, in DWARF. */

#include "libcore/symbol/image.h"

struct line_table;

/* NULL if the image has no line information. The image must outlive the table. */
struct line_table *line_table_open(struct image *image);
void line_table_close(struct line_table *table);

/* Its texts live as long as the table. */
struct source_line {
    const char *function; /* perhaps mangled; NULL for the outermost, which has a symbol */
    const char *file;     /* or NULL */
    unsigned line;
    const char *directory; /* of the compilation, or NULL */
};

enum { MAX_INLINED = 64 };

/*
 * Fills in the line of a linked address in the compiled function, and then in each function that
 * was inlined there. Returns how many, of at most MAX_INLINED; 0 if the address is unknown.
 */
size_t line_table_find(struct line_table *table, uint64_t address, struct source_line *lines);

/*
 * Gives the function, perhaps mangled, of each call that was inlined. False if the deadline came
 * before the end.
 */
bool line_table_each_inlined(struct line_table *table, int64_t deadline_ns,
                             void (*take)(void *context, const char *function), void *context);
