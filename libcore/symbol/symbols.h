#pragma once

/* Looks up an image's function symbols by address. libdwfl would scan them all for each look-up. */

#include "libcore/symbol/image.h"

struct symbol {
    uint64_t offset, size;
    const char *name; /* as in the file; NULL until the symbol is found */
    bool local;
    uint8_t strings;  /* where the name is: in which table, and how far in */
    bool is_indirect; /* its code only chooses a function, as the program is loaded */
    uint32_t name_at;
};

/* Where a string table is in its file. It can be many megabytes, so names are read as needed. */
struct string_table {
    int fd;
    uint64_t start, size;
};

/* Zero is an empty one. */
struct symbol_table {
    VEC(struct symbol) symbols;
    VEC(struct string_table) strings;
    struct intern_pool names;
    bool has_variables; /* set before adding, to get those too */
    uint64_t searches;  /* since the last were added */
};

void symbol_table_free(struct symbol_table *table);
/* Adds the functions of a program or of its debug file. `base` is the program's image_base(). The
 * image has to stay open. */
void symbol_table_add(struct symbol_table *table, const struct image *image, uint64_t base);
/* Calls `take` for each symbol. Its name is valid only during that call. */
void symbol_table_each(const struct symbol_table *table,
                       void (*take)(void *context, const struct symbol *symbol), void *context);
/* The function that holds the offset, never just a near one; of its aliases, the public one. Valid
 * until the next call. */
const struct symbol *symbol_table_find(struct symbol_table *table, uint64_t offset);
