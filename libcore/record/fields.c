#include "libcore/record/fields.h"

#include <assert.h>

void copy_store_free(struct copy_store *store)
{
    vec_free_all(&store->blocks);
    vec_each (fd, &store->fds)
        close_fd(fd);
    vec_free(&store->fds);
    store->size = 0;
}

void *copy_store_add(struct copy_store *store, const void *bytes, size_t size)
{
    store->size += size;
    return *vec_push(&store->blocks, alloc_copy(bytes, size));
}

void fields_copy(const struct shape *shape, void *object, struct copy_store *store)
{
    for (size_t i = 0; i < shape->count; i++) {
        const struct field *field = &shape->fields[i];
        void *member = (char *)object + field->offset;
        if (field->type == FIELD_FD) {
            *(int *)member = *vec_push(&store->fds, copy_fd(*(int *)member));
        } else if (field->type == FIELD_TEXT && *(char **)member) {
            *(char **)member =
                copy_store_add(store, *(char **)member, strlen(*(char **)member) + 1);
        } else if (field->type == FIELD_BYTES || field->type == FIELD_LIST) {
            const struct shape *item = field->item;
            const size_t count = FIELD_AT(size_t, object, field->size);
            char *items =
                copy_store_add(store, *(char **)member, item ? count * item->size : count);
            for (size_t j = 0; item && item->count && j < count; j++)
                fields_copy(item, items + j * item->size, store);
            *(char **)member = items;
        }
    }
}

static void add_bytes(struct buffer *out, uint64_t tag, const void *bytes, size_t size)
{
    field_add(out, tag, size);
    buffer_add(out, bytes, size);
}

static void write_counts(struct buffer *out, uint64_t tag, const uint64_t *counts, size_t size)
{
    AUTO_BUFFER struct buffer pairs = {0};
    for (size_t i = 0; i < size; i++)
        if (counts[i])
            field_add(&pairs, i, counts[i]);
    if (pairs.size)
        add_bytes(out, tag, pairs.data, pairs.size);
}

void fields_write_compound(struct buffer *out, uint64_t tag, const struct field *field,
                           const void *object)
{
    if (field->type == FIELD_COUNTS) {
        write_counts(out, tag, &FIELD_AT(uint64_t, object, field->offset), field->size);
        return;
    }
    assert(field->type == FIELD_BYTES || field->type == FIELD_LIST);
    AUTO_BUFFER struct buffer item = {0};
    const char *items = FIELD_AT(const char *, object, field->offset);
    if (field->type == FIELD_BYTES) {
        add_bytes(out, tag, items, FIELD_AT(size_t, object, field->size));
        return;
    }
    for (size_t i = 0; i < MIN(FIELD_AT(size_t, object, field->size), field->item->most); i++) {
        item.size = 0;
        fields_write(&item, field->item, items + i * field->item->size);
        add_bytes(out, tag, item.data, item.size);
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

bool fields_read_compound(const struct field *field, struct bytes value, void *object,
                          struct buffer *list)
{
    if (field->type == FIELD_COUNTS)
        return read_counts(value, &FIELD_AT(uint64_t, object, field->offset), field->size);
    size_t *count = &FIELD_AT(size_t, object, field->size);
    if (field->type == FIELD_BYTES) {
        FIELD_AT(const char *, object, field->offset) = value.next;
        *count = (size_t)(value.end - value.next);
        return true;
    }
    if (!list || *count == field->item->most)
        return false;
    list->size = (*count)++ * field->item->size;
    void *item = buffer_reserve(list, field->item->size);
    FIELD_AT(void *, object, field->offset) = list->data;
    return fields_read(field->item, value, item, NULL);
}

bool fields_skip(struct bytes bytes, size_t known)
{
    while (bytes.next < bytes.end) {
        const uint64_t tag = varint_take(&bytes), number = varint_take(&bytes);
        if (tag / TAG_STEP <= known ||
            (tag % TAG_STEP != TAG_NUMBER && tag % TAG_STEP != TAG_BYTES))
            return false;
        bytes_take(&bytes, tag % TAG_STEP == TAG_BYTES ? number : 0);
    }
    return !bytes.damaged;
}
