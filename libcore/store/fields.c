#include "libcore/store/fields.h"

/* A tag is the field's number times 4, plus one of these. */
enum { HAS_NUMBER = 1, HAS_BYTES = 2, TAG_STEP = 4 };

#define AT(type, object, offset) (*(type *)((char *)(object) + (offset)))

static void add_bytes(struct buffer *out, size_t number, const void *bytes, size_t size)
{
    varint_add(out, number * TAG_STEP + HAS_BYTES);
    varint_add(out, size);
    buffer_add(out, bytes, size);
}

/* The sign goes into the lowest bit, so that small negative numbers are short too. */
static void add_number(struct buffer *out, size_t number, uint64_t value)
{
    varint_add(out, number * TAG_STEP + HAS_NUMBER);
    varint_add(out, value << 1 ^ -(value >> 63));
}

static void add_counts(struct buffer *out, size_t number, const uint64_t *counts, size_t size)
{
    AUTO_BUFFER struct buffer pairs = {0};
    for (size_t i = 0; i < size; i++) {
        if (counts[i]) {
            varint_add(&pairs, i);
            varint_add(&pairs, counts[i]);
        }
    }
    if (pairs.size)
        add_bytes(out, number, pairs.data, pairs.size);
}

static void add_list(struct buffer *out, size_t number, const struct field *field,
                     const void *object)
{
    AUTO_BUFFER struct buffer item = {0};
    for (size_t i = 0; i < MIN(AT(size_t, object, field->size), field->item->most); i++) {
        item.size = 0;
        fields_write(&item, field->item, AT(char *, object, field->offset) + i * field->item->size);
        add_bytes(out, number, item.data, item.size);
    }
}

void fields_write(struct buffer *out, const struct shape *shape, const void *object)
{
    for (size_t number = 1; number <= shape->count; number++) {
        const struct field *field = &shape->fields[number - 1];
        const size_t at = field->offset;
        if (field->type == FIELD_NUMBER) {
            if (AT(uint64_t, object, at) != AT(uint64_t, shape->blank, at))
                add_number(out, number, AT(uint64_t, object, at));
        } else if (field->type == FIELD_FLAG) {
            if (AT(bool, object, at))
                add_number(out, number, true);
        } else if (field->type == FIELD_TEXT) {
            if (AT(char *, object, at))
                add_bytes(out, number, AT(char *, object, at), strlen(AT(char *, object, at)) + 1);
        } else if (field->type == FIELD_COUNTS) {
            add_counts(out, number, &AT(uint64_t, object, at), field->size);
        } else if (AT(size_t, object, field->size)) {
            add_list(out, number, field, object);
        }
    }
}

static bool read_counts(struct bytes pairs, uint64_t *counts, size_t size)
{
    while (pairs.next < pairs.end) {
        const uint64_t index = varint_take(&pairs);
        if (index >= size)
            return false;
        counts[index] = varint_take(&pairs);
    }
    return !pairs.damaged;
}

static bool read_item(const struct shape *shape, const struct field *field, struct bytes bytes,
                      void *object, struct buffer *lists)
{
    for (const struct field *earlier = shape->fields; earlier < field; earlier++)
        lists += earlier->type == FIELD_LIST;
    size_t *count = &AT(size_t, object, field->size);
    lists->size = *count * field->item->size;
    if (++*count > field->item->most ||
        !fields_read(field->item, bytes, buffer_reserve(lists, field->item->size), NULL))
        return false;
    AT(void *, object, field->offset) = lists->data;
    return true;
}

static bool read_bytes(const struct shape *shape, const struct field *field, struct bytes bytes,
                       void *object, struct buffer *lists)
{
    if (field->type == FIELD_COUNTS)
        return read_counts(bytes, &AT(uint64_t, object, field->offset), field->size);
    if (field->type == FIELD_LIST)
        return lists && read_item(shape, field, bytes, object, lists);
    if (field->type != FIELD_TEXT || bytes.next == bytes.end || bytes.end[-1])
        return false;
    AT(const char *, object, field->offset) = bytes.next;
    return true;
}

static bool read_number(const struct field *field, uint64_t value, void *object)
{
    if (field->type == FIELD_NUMBER)
        AT(uint64_t, object, field->offset) = value >> 1 ^ -(value & 1);
    else if (field->type == FIELD_FLAG)
        AT(bool, object, field->offset) = value;
    return field->type == FIELD_NUMBER || field->type == FIELD_FLAG;
}

bool fields_read(const struct shape *shape, struct bytes bytes, void *object,
                 struct buffer lists[MAX_LISTS])
{
    memcpy(object, shape->blank, shape->size);
    while (bytes.next < bytes.end) {
        const uint64_t tag = varint_take(&bytes), value = varint_take(&bytes);
        const uint64_t index = tag / TAG_STEP - 1;
        const char *start = tag % TAG_STEP == HAS_BYTES ? bytes_take(&bytes, value) : NULL;
        if (bytes.damaged || (!start && tag % TAG_STEP != HAS_NUMBER))
            return false;
        if (index < shape->count &&
            !(start ? read_bytes(shape, &shape->fields[index], bytes_of(start, value), object, lists)
                    : read_number(&shape->fields[index], value, object)))
            return false;
    }
    return true;
}
