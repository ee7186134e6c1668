#include "libcore/unwind/runtimes/python/objects.h"

#include <assert.h>

#include "libcore/base/text.h"

/* These bits of tp_flags are part of the stable ABI. */
enum { IS_INT = 1 << 24, IS_BYTES = 1 << 27, IS_STRING = 1 << 28, IS_DICT = 1 << 29 };
enum { MAX_BASES = 16, MAX_BYTES = 1 << 20, MAX_ENTRIES = 1 << 16, MAX_SET_SLOTS = 1 << 21 };
enum { ENTRIES_IN_READ = 128 };

uint64_t python_type_of(struct python *python, uint64_t object)
{
    return object ? runtime_word(python->memory, object + python->layout.object.type) : 0;
}

struct python_name python_type_name(struct python *python, uint64_t type)
{
    struct python_name name;
    runtime_read_string(python->memory,
                        runtime_word(python->memory, type + python->layout.type.name), name.text,
                        sizeof name.text);
    return name;
}

bool python_has_type(struct python *python, uint64_t object, const char *name)
{
    return strcmp(python_type_name(python, python_type_of(python, object)).text, name) == 0;
}

bool python_is_instance(struct python *python, uint64_t object, const char *name)
{
    uint64_t type = python_type_of(python, object);
    for (int i = 0; type && i < MAX_BASES; i++) {
        if (strcmp(python_type_name(python, type).text, name) == 0)
            return true;
        type = runtime_word(python->memory, type + python->layout.type.base);
    }
    return false;
}

static bool has_flag(struct python *python, uint64_t object, uint64_t flag)
{
    const uint64_t type = python_type_of(python, object);
    return type && runtime_word(python->memory, type + python->layout.type.flags) & flag;
}

/* A path that is not UTF-8 has a lone surrogate for each such byte, which becomes U+FFFD. */
static bool read_wide_characters(struct python *python, uint64_t address, uint64_t length,
                                 struct buffer *out)
{
    enum { SURROGATE = 0xd800, SURROGATE_MASK = 0xf800, REPLACEMENT = 0xfffd };
    uint16_t units[1024];
    if (length > COUNT_OF(units) ||
        !runtime_read_cached(python->memory, address, units, length * sizeof *units))
        return false;
    for (size_t i = 0; i < length; i++)
        units[i] = (units[i] & SURROGATE_MASK) == SURROGATE ? REPLACEMENT : units[i];
    return text_add_units(out, units, length, sizeof *units);
}

bool python_read_string(struct python *python, uint64_t string, struct buffer *out,
                        struct range *extent)
{
    enum { WIDTH_MASK = 7, IS_COMPACT = 1 << 3, IS_ASCII = 1 << 4 };
    const struct python_layout *layout = &python->layout;
    if (!has_flag(python, string, IS_STRING))
        return false;
    const uint64_t length = runtime_word(python->memory, string + layout->string.length);
    const uint64_t state =
        runtime_number(python->memory, string + layout->string.state, sizeof(uint32_t)) >>
        layout->string.kind_shift;
    const size_t width = state & WIDTH_MASK;
    const uint64_t after_header =
        string + (state & IS_COMPACT && state & IS_ASCII ? layout->string.ascii_size
                                                         : layout->string.compact_size);
    /* An instance of a subclass of str has its characters elsewhere. */
    const uint64_t data =
        state & IS_COMPACT ? after_header : runtime_word(python->memory, after_header);
    if (extent)
        *extent = (struct range){string + layout->string.length,
                                 after_header + (state & IS_COMPACT ? length * width : 0)};
    return width == sizeof(uint16_t)
               ? read_wide_characters(python, data, length, out)
               : (width == 1 || width == sizeof(uint32_t)) &&
                     runtime_read_characters(python->memory, data, length, width, out);
}

bool python_read_bytes(struct python *python, uint64_t bytes, struct buffer *out)
{
    const uint64_t size = runtime_word(python->memory, bytes + python->layout.object.length);
    const bool is_read = has_flag(python, bytes, IS_BYTES) && size <= MAX_BYTES &&
                         runtime_read_cached(python->memory, bytes + python->layout.bytes_data,
                                             buffer_reserve(out, size), size);
    out->size = is_read ? size : 0;
    return is_read;
}

/* From 3.12 on, its length has the sign and a flag in its lowest bits. */
uint64_t python_read_number(struct python *python, uint64_t number)
{
    enum { DIGIT_BITS = 30, MAX_DIGITS = 3, TAG_BITS = 3 };
    const uint64_t length = number + python->layout.object.length;
    const uint64_t count =
        runtime_word(python->memory, length) >> (python_is_from(python, 12) ? TAG_BITS : 0);
    uint32_t digits[MAX_DIGITS] = {0};
    if (!has_flag(python, number, IS_INT) || count > MAX_DIGITS ||
        !runtime_read_cached(python->memory, length + PYTHON_WORD, digits, count * sizeof *digits))
        return 0;
    return ((uint64_t)digits[2] << DIGIT_BITS | digits[1]) << DIGIT_BITS | digits[0];
}

/* A dict's entries, in the order of their insertion. Each ends in its key and its value. */
struct entries {
    uint64_t address, count;
    size_t words;          /* of each: 3 if it begins with a hash, and otherwise 2 */
    uint64_t split_values; /* an array that has the values instead, or 0 */
};

static struct entries find_entries(struct python *python, uint64_t keys, uint64_t values)
{
    const struct python_layout *layout = &python->layout;
    struct runtime_memory *memory = python->memory;
    uint64_t index_bytes;
    bool has_hashes = true;
    if (python_is_from(python, 11)) {
        index_bytes =
            UINT64_C(1) << runtime_number(memory, keys + layout->keys.log2_index_bytes, 1) % 64;
        has_hashes = !runtime_number(memory, keys + layout->keys.kind, 1);
    } else {
        const uint64_t size = runtime_word(memory, keys + layout->keys.size);
        index_bytes = size * (size <= UINT8_MAX ? 1 : size <= UINT16_MAX ? 2 : 4);
    }
    return (struct entries){
        .address = keys + layout->keys.indices + index_bytes,
        .count = MIN(runtime_word(memory, keys + layout->keys.count), (uint64_t)MAX_ENTRIES),
        .words = has_hashes ? 3 : 2,
        .split_values = values ? values + layout->dict.first_value : 0};
}

static struct entries entries_of_dict(struct python *python, uint64_t dict)
{
    return has_flag(python, dict, IS_DICT)
               ? find_entries(python, runtime_word(python->memory, dict + python->layout.dict.keys),
                              runtime_word(python->memory, dict + python->layout.dict.values))
               : (struct entries){0};
}

/* Only the process knows the key of its strings' hashes, so each string has to be looked at. */
static size_t find_name(struct python *python, const uint64_t *keys, size_t stride, size_t count,
                        const char *name)
{
    enum { LONGEST_NAME = 32 };
    const struct python_layout *layout = &python->layout;
    const size_t size = strlen(name) + 1;
    struct read_request requests[ENTRIES_IN_READ];
    char texts[ENTRIES_IN_READ][LONGEST_NAME];
    assert(size <= LONGEST_NAME);
    for (size_t i = 0; i < count; i++)
        requests[i] = (struct read_request){.address = keys[i * stride] + layout->string.ascii_size,
                                            .out = texts[i],
                                            .size = keys[i * stride] ? size : 0};
    runtime_read_many(python->memory, requests, count);
    for (size_t i = 0; i < count; i++)
        if (keys[i * stride] && requests[i].is_done && memcmp(texts[i], name, size) == 0 &&
            has_flag(python, keys[i * stride], IS_STRING))
            return i;
    return count;
}

/* Up to 3.10, an entry that has been deleted loses its key but keeps its hash. */
static size_t find_hash(const uint64_t *words, size_t count, uint64_t hash)
{
    size_t index = 0;
    while (index < count && (words[3 * index] != hash || !words[3 * index + 1]))
        index++;
    return index;
}

/* By `name`, or else by `hash`. */
static uint64_t look_up(struct python *python, struct entries entries, const char *name,
                        uint64_t hash)
{
    uint64_t words[ENTRIES_IN_READ * 3];
    const size_t entry_size = entries.words * PYTHON_WORD;
    for (uint64_t first = 0; first < entries.count && (name || entries.words == 3);
         first += ENTRIES_IN_READ) {
        const size_t count = MIN(entries.count - first, (uint64_t)ENTRIES_IN_READ);
        if (!runtime_read_cached(python->memory, entries.address + first * entry_size, words,
                                 count * entry_size))
            break;
        const size_t index =
            name ? find_name(python, words + entries.words - 2, entries.words, count, name)
                 : find_hash(words, count, hash);
        if (index < count && entries.split_values)
            return runtime_word(python->memory,
                                entries.split_values + (first + index) * PYTHON_WORD);
        if (index < count)
            return words[(index + 1) * entries.words - 1];
    }
    return 0;
}

uint64_t python_item_of_number(struct python *python, uint64_t dict, uint64_t number)
{
    return number ? look_up(python, entries_of_dict(python, dict), NULL, number) : 0;
}

/* From 3.11 on, an instance has no dict until somebody asks for it, but only an array of values. */
static struct entries entries_of_instance(struct python *python, uint64_t object)
{
    const struct python_layout *layout = &python->layout;
    struct runtime_memory *memory = python->memory;
    const uint64_t type = python_type_of(python, object);
    if (!has_flag(python, object, layout->type.managed_dict_flag)) {
        const int64_t offset = (int64_t)runtime_word(memory, type + layout->type.dict_offset);
        return entries_of_dict(python,
                               offset > 0 ? runtime_word(memory, object + (uint64_t)offset) : 0);
    }
    const uint64_t dict = runtime_word(memory, object - layout->object.dict_before);
    uint64_t values = 0;
    if (dict % 2) /* only in 3.12 */
        values = dict + 1;
    else if (!dict && layout->object.values_before)
        values = runtime_word(memory, object - layout->object.values_before);
    else if (!dict && has_flag(python, object, layout->type.inline_values_flag))
        values = object + runtime_word(memory, type + layout->type.basic_size);
    return values
               ? find_entries(python, runtime_word(memory, type + layout->type.cached_keys), values)
               : entries_of_dict(python, dict);
}

uint64_t python_attribute(struct python *python, uint64_t object, const char *name)
{
    return object ? look_up(python, entries_of_instance(python, object), name, 0) : 0;
}

uint64_t python_find_global(struct python *python, uint64_t interpreter, const char *module,
                            const char *name, struct python_global *known)
{
    if (known->value)
        return known->value;
    const uint64_t modules =
        runtime_word(python->memory, interpreter + python->layout.interpreter.modules);
    const uint64_t count = runtime_word(python->memory, modules + python->layout.dict.used);
    if (count == known->module_count)
        return 0;
    const uint64_t object = look_up(python, entries_of_dict(python, modules), module, 0);
    known->module_count = object ? 0 : count;
    return known->value = python_attribute(python, object, name);
}

void python_list_set(struct python *python, uint64_t set, python_addresses *members)
{
    const struct python_layout *layout = &python->layout;
    if (!python_has_type(python, set, "set"))
        return;
    const uint64_t table = runtime_word(python->memory, set + layout->set.table);
    const uint64_t mask = runtime_word(python->memory, set + layout->set.mask);
    struct {
        uint64_t key, hash; /* the hash of a deleted key is -1 */
    } slot;
    for (uint64_t i = 0;
         i <= mask && mask < MAX_SET_SLOTS &&
         runtime_read_cached(python->memory, table + i * sizeof slot, &slot, sizeof slot);
         i++)
        if (slot.key && slot.hash != UINT64_MAX)
            vec_push(members, slot.key);
}
