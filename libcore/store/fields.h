#pragma once

/*
 * A structure as tagged fields, by a table. Fields that hold their default are left out, and ones
 * that the reader does not know are skipped, so a table can grow at its end.
 */

#include "libcore/base/varint.h"

enum field_type {
    FIELD_NUMBER, /* 64 bits, signed or not */
    FIELD_FLAG,
    FIELD_TEXT,
    FIELD_COUNTS, /* an array of `size` uint64_t, mostly zero */
    FIELD_LIST,   /* a pointer to items of another shape, with their size_t count at `size` */
};

struct field {
    enum field_type type;
    size_t offset, size;
    const struct shape *item; /* which has no list itself */
};

struct shape {
    const struct field *fields; /* numbered from 1 */
    size_t count;
    const void *blank; /* the defaults */
    size_t size;
    size_t most; /* in a list; more is damage */
};

void fields_write(struct buffer *out, const struct shape *shape, const void *object);

enum { MAX_LISTS = 2 };

/* False if the bytes are damaged. Texts are borrowed from them, and lists from `lists`. */
bool fields_read(const struct shape *shape, struct bytes bytes, void *object,
                 struct buffer lists[MAX_LISTS]);
