#include "libcore/unwind/runtimes/ruby/object.h"

enum { MAX_STRING_LENGTH = 4096, MAX_TYPE_NAME_SIZE = 32 };

uint64_t ruby_flags(struct ruby *ruby, uint64_t value)
{
    return value & ruby->layout->object.immediate_mask ? 0 : runtime_word(ruby->memory, value);
}

static uint64_t extract_bits(uint64_t flags, uint32_t mask)
{
    return (flags & mask) >> __builtin_ctz(mask);
}

bool ruby_read_string(struct ruby *ruby, uint64_t value, struct buffer *out)
{
    const struct ruby_layout *layout = ruby->layout;
    const uint64_t flags = ruby_flags(ruby, value);
    if ((flags & layout->object.type_mask) != layout->string.type)
        return false;
    const bool is_embedded = !(flags & layout->string.noembed);
    const uint64_t length = is_embedded && layout->string.embedded_length_mask
                                ? extract_bits(flags, layout->string.embedded_length_mask)
                                : runtime_word(ruby->memory, value + layout->string.length);
    const uint64_t bytes = is_embedded ? value + layout->string.embedded
                                       : runtime_word(ruby->memory, value + layout->string.pointer);
    if (length > MAX_STRING_LENGTH)
        return false;
    char *copy = buffer_reserve(out, length);
    if (!runtime_read_cached(ruby->memory, bytes, copy, length) || memchr(copy, '\0', length))
        return false;
    out->size += length;
    return true;
}

const char *ruby_intern(struct ruby *ruby, const struct buffer *text)
{
    const uint32_t number = intern(&ruby->texts, text->data, text->size);
    return ruby->texts.entries.items[number].bytes;
}

const char *ruby_string(struct ruby *ruby, uint64_t value)
{
    AUTO_BUFFER struct buffer text = {0};
    return ruby_read_string(ruby, value, &text) ? ruby_intern(ruby, &text) : NULL;
}

uint64_t ruby_array_item(struct ruby *ruby, uint64_t value, uint64_t index)
{
    const struct ruby_layout *layout = ruby->layout;
    const uint64_t flags = ruby_flags(ruby, value);
    if ((flags & layout->object.type_mask) != layout->array.type)
        return 0;
    const bool is_embedded = flags & layout->array.embed;
    const uint64_t length = is_embedded ? extract_bits(flags, layout->array.embedded_length_mask)
                                        : runtime_word(ruby->memory, value + layout->array.length);
    const uint64_t items = is_embedded ? value + layout->array.embedded
                                       : runtime_word(ruby->memory, value + layout->array.pointer);
    return index < length ? runtime_word(ruby->memory, items + index * sizeof(uint64_t)) : 0;
}

static const char *read_symbol(struct ruby *ruby, uint64_t table, uint64_t id)
{
    const struct ruby_layout *layout = ruby->layout;
    const uint64_t serial = id > layout->id.last_operator ? id >> layout->id.scope_shift : id;
    const uint64_t unit = ruby_array_item(ruby, table, serial / RUBY_ID_ENTRY_UNIT);
    return ruby_string(
        ruby, ruby_array_item(ruby, unit, serial % RUBY_ID_ENTRY_UNIT * RUBY_ID_ENTRY_SIZE));
}

/* A symbol that has an ID is never collected, but each fork gives out the next IDs by itself. */
const char *ruby_symbol(struct ruby *ruby, uint64_t id)
{
    if (ruby->memory->event_copies.count)
        return read_symbol(ruby, ruby->symbol_ids, id);
    const char *name = map_get(&ruby->symbols, id);
    if (!name && (name = read_symbol(ruby, ruby->symbol_ids, id)))
        map_put(&ruby->symbols, id)->pointer = (void *)name;
    return name;
}

/* The ID of an operator of one character is that character. */
bool ruby_is_symbol_table(struct ruby *ruby, uint64_t value)
{
    const char *name = read_symbol(ruby, value, '+');
    return name && strcmp(name, "+") == 0;
}

uint64_t ruby_typed_data(struct ruby *ruby, uint64_t value, const char *type_name)
{
    const struct ruby_layout *layout = ruby->layout;
    struct runtime_memory *memory = ruby->memory;
    char name[MAX_TYPE_NAME_SIZE];
    if ((ruby_flags(ruby, value) & layout->object.type_mask) != layout->data.type)
        return 0;
    const uint64_t typed_flag = runtime_word(memory, value + layout->data.typed_flag);
    const uint64_t type = runtime_word(memory, value + layout->data.data_type);
    if ((typed_flag & ~(uint64_t)layout->data.embedded) != 1 ||
        !runtime_read_string(memory, runtime_word(memory, type + layout->data.type_name), name,
                             sizeof name) ||
        strcmp(name, type_name) != 0)
        return 0;
    return typed_flag & layout->data.embedded ? value + layout->data.pointer
                                              : runtime_word(memory, value + layout->data.pointer);
}
