#pragma once

/* An image's functions, sorted for look-up: libdwfl would scan them all for each address. */

#include "libcore/symbol/image.h"

struct symbol {
    uint64_t offset, size;
    const char *name; /* as in the file, and valid while its image is open */
    bool local;
};

/* Zero is an empty one. */
struct symbol_table {
    VEC(struct symbol) symbols;
    bool has_variables; /* set before adding, to get those too */
    uint64_t searches;  /* since the last were added */
};

void symbol_table_free(struct symbol_table *table);
/* Adds the functions of a program or of its debug file. `base` is the program's image_base(). */
void symbol_table_add(struct symbol_table *table, const struct image *image, uint64_t base);
/* The function that holds the offset, never just a near one; of its aliases, the public one. Valid
 * until the next call. */
const struct symbol *symbol_table_find(struct symbol_table *table, uint64_t offset);
