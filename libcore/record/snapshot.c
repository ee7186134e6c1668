#include "libcore/record/snapshot.h"

enum { TYPE_BITS = 2, END_OF_ENTRY = 0 };

void snapshot_begin(struct buffer *out, enum entry_kind kind, uint64_t id, uint64_t birth)
{
    varint_add(out, kind);
    varint_add(out, id);
    varint_add(out, birth);
}

void snapshot_number(struct buffer *out, unsigned field, uint64_t number)
{
    varint_add(out, field << TYPE_BITS | HOLDS_NUMBER);
    varint_add(out, number);
}

void snapshot_text(struct buffer *out, unsigned field, const char *text)
{
    varint_add(out, field << TYPE_BITS | HOLDS_TEXT);
    varint_add(out, strlen(text));
    buffer_add_text(out, text);
}

void snapshot_unknown(struct buffer *out, unsigned field)
{
    varint_add(out, field << TYPE_BITS | HOLDS_NOTHING);
}

void snapshot_end(struct buffer *out)
{
    varint_add(out, END_OF_ENTRY);
}

void snapshot_add_entry(struct buffer *out, enum entry_kind kind, uint64_t id, uint64_t birth,
                        const struct buffer *fields)
{
    snapshot_begin(out, kind, id, birth);
    if (fields)
        buffer_add(out, fields->data, fields->size);
    snapshot_end(out);
}

void snapshot_add_user(struct buffer *out, uint64_t uid, const char *name)
{
    snapshot_begin(out, ENTRY_USER, uid, 0);
    snapshot_text(out, USER_NAME, name);
    snapshot_end(out);
}

bool snapshot_next_entry(struct bytes *bytes, struct snapshot_entry *entry)
{
    if (bytes->next == bytes->end)
        return false;
    entry->kind = varint_take(bytes);
    entry->id = varint_take(bytes);
    entry->birth = varint_take(bytes);
    return !bytes->damaged;
}

bool snapshot_next_field(struct bytes *bytes, struct snapshot_field *field)
{
    const uint64_t key = varint_take(bytes);
    *field =
        (struct snapshot_field){.field = key >> TYPE_BITS, .type = key & ((1U << TYPE_BITS) - 1)};
    if (field->type == HOLDS_NUMBER || field->type == HOLDS_TEXT)
        field->number = varint_take(bytes);
    if (field->type == HOLDS_TEXT)
        field->text = bytes_take(bytes, field->number);
    if (key != END_OF_ENTRY && !field->type)
        bytes_take(bytes, UINT64_MAX);
    return key != END_OF_ENTRY && !bytes->damaged;
}
