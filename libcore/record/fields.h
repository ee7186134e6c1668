#pragma once

/*
 * Describes a structure by a table of its fields, and writes, reads and copies it by that table.
 *
 * On the wire each field has a tag, in ascending order. Fields that hold their default are left
 * out, and a reader skips those that it does not know, so a table can grow at its end.
 *
 * Every traced call passes through here twice. The loops are inline and unrolled, so that the
 * compiler turns a constant table into straight code.
 */

#include "libcore/base/varint.h"
#include "libcore/base/vec.h"

enum field_type {
    FIELD_NUMBER, /* 64 bits, signed or not */
    FIELD_FLAG,
    FIELD_TEXT,
    FIELD_BYTES,  /* a pointer, with their size_t count at `size` */
    FIELD_COUNTS, /* an array of `size` uint64_t, mostly zero */
    FIELD_LIST,   /* a pointer to items of another shape, with their size_t count at `size` */
    FIELD_FD,     /* a descriptor or -1, which can be copied but not written */
    FIELD_UNUSED, /* only takes up a number */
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

/* A tag is the field's number times 4, plus one of these. */
enum { TAG_NUMBER = 1, TAG_BYTES = 2, TAG_STEP = 4 };
enum { MAX_LISTS = 2 };

#define FIELD_AT(type, object, offset) (*(type *)((char *)(object) + (offset)))
#define FIELDS_INLINE static inline __attribute__((always_inline))

/* The memory and descriptors that copies point to. A zeroed one is empty. */
struct copy_store {
    VEC(void *) blocks;
    VEC(int) fds;
    size_t size; /* of all the blocks */
};

void copy_store_free(struct copy_store *store);
void *copy_store_add(struct copy_store *store, const void *bytes, size_t size);
/* Replaces all that the object points to with copies in the store. */
void fields_copy(const struct shape *shape, void *object, struct copy_store *store);

/* The parts that are not worth having inline. */
void fields_write_compound(struct buffer *out, uint64_t tag, const struct field *field,
                           const void *object);
bool fields_read_compound(const struct field *field, struct bytes value, void *object,
                          struct buffer *list);
/* Whether the remaining bytes are well-formed fields with numbers above `known`. */
bool fields_skip(struct bytes bytes, size_t known);

FIELDS_INLINE bool field_is_number(const struct field *field)
{
    return field->type == FIELD_NUMBER || field->type == FIELD_FLAG;
}

FIELDS_INLINE uint64_t field_tag(const struct shape *shape, size_t index)
{
    return (index + 1) * TAG_STEP +
           (field_is_number(&shape->fields[index]) ? TAG_NUMBER : TAG_BYTES);
}

FIELDS_INLINE void field_add(struct buffer *out, uint64_t tag, uint64_t number)
{
    char *start = buffer_reserve(out, 2 * (size_t)MAX_VARINT_SIZE);
    out->size += (size_t)(varint_put(varint_put(start, tag), number) - start);
}

/* A number's sign goes into its lowest bit, so that small negative ones are short too. */
FIELDS_INLINE void fields_write(struct buffer *out, const struct shape *shape, const void *object)
{
#pragma GCC unroll 64
    for (size_t i = 0; i < shape->count; i++) {
        const struct field *field = &shape->fields[i];
        if (field->type == FIELD_NUMBER) {
            const uint64_t number = FIELD_AT(uint64_t, object, field->offset);
            if (number != FIELD_AT(uint64_t, shape->blank, field->offset))
                field_add(out, field_tag(shape, i), number << 1 ^ -(number >> 63));
        } else if (field->type == FIELD_FLAG) {
            if (FIELD_AT(bool, object, field->offset))
                field_add(out, field_tag(shape, i), true);
        } else if (field->type == FIELD_TEXT) {
            const char *text = FIELD_AT(const char *, object, field->offset);
            const size_t size = text ? strlen(text) + 1 : 0;
            if (text)
                field_add(out, field_tag(shape, i), size);
            buffer_add(out, text, size);
        } else if (field->type == FIELD_COUNTS ||
                   (field->type != FIELD_UNUSED && FIELD_AT(size_t, object, field->size))) {
            fields_write_compound(out, field_tag(shape, i), field, object);
        }
    }
}

FIELDS_INLINE bool field_is_next(struct bytes *bytes, uint64_t tag)
{
    char expected[MAX_VARINT_SIZE];
    const size_t size = (size_t)(varint_put(expected, tag) - expected);
    const bool is_next = (size_t)(bytes->end - bytes->next) >= size &&
                         bytes->next[0] == expected[0] &&
                         (size == 1 || memcmp(bytes->next, expected, size) == 0);
    bytes->next += is_next ? size : 0;
    return is_next;
}

FIELDS_INLINE bool field_read(const struct field *field, struct bytes *bytes, void *object,
                              struct buffer *list)
{
    const uint64_t number = varint_take(bytes);
    const char *start = field_is_number(field) ? NULL : bytes_take(bytes, number);
    if (field->type == FIELD_NUMBER)
        FIELD_AT(uint64_t, object, field->offset) = number >> 1 ^ -(number & 1);
    else if (field->type == FIELD_FLAG)
        FIELD_AT(bool, object, field->offset) = number;
    else if (field->type != FIELD_TEXT)
        return start && fields_read_compound(field, bytes_of(start, number), object, list);
    else if (start && number && !start[number - 1])
        FIELD_AT(const char *, object, field->offset) = start;
    else
        return false;
    return true;
}

/* False if the bytes are damaged. Texts are borrowed from them, and lists from `lists`. */
FIELDS_INLINE bool fields_read(const struct shape *shape, struct bytes bytes, void *object,
                               struct buffer *lists)
{
    bool is_sound = true;
    memcpy(object, shape->blank, shape->size);
#pragma GCC unroll 64
    for (size_t i = 0; i < shape->count; i++) {
        const struct field *field = &shape->fields[i];
        if (field->type == FIELD_LIST) {
            while (field_is_next(&bytes, field_tag(shape, i)))
                is_sound = is_sound && field_read(field, &bytes, object, lists);
            lists++;
        } else if (field->type != FIELD_UNUSED && field_is_next(&bytes, field_tag(shape, i))) {
            is_sound &= field_read(field, &bytes, object, NULL);
        }
    }
    return is_sound && !bytes.damaged &&
           (bytes.next == bytes.end || fields_skip(bytes, shape->count));
}
