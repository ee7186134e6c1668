#include "libcore/unwind/runtimes/node/heap.h"

#include "libcore/base/text.h"

/* These are the same in every known version, and are v8dbg_* constants too. */
enum { ARRAY_LENGTH = 8, ARRAY_DATA = 16, WEAK_TAG = 2 };
enum { FIRST_NONSTRING_TYPE = 128, REPRESENTATION_MASK = 7, ONE_BYTE_TAG = 8 };
enum { SEQUENTIAL = 0, CONS = 1, EXTERNAL = 2, SLICED = 3, THIN = 5 };
enum { STRING_LENGTH = 12, STRING_FIRST = 16, STRING_SECOND = 24 };
/* Such an external string does not say where its characters are (src/objects/instance-type.h). */
enum { UNCACHED_TAG = 16 };

enum { MAX_TABLE_SIZE = 4 << 20, MAX_NAME_LENGTH = 512, MAX_STRING_PARTS = 256 };

void v8_forget_recent(struct v8 *v8)
{
    map_free(&v8->recent.types);
    map_free(&v8->recent.code_starts);
    map_free(&v8->recent.codeless);
    map_free(&v8->recent.owners);
    map_free(&v8->recent.call_sites);
    vec_free(&v8->recent.frames);
    map_free(&v8->recent.constructors);
    map_free(&v8->recent.methods);
}

static uint64_t address_of(uint64_t object, int64_t offset)
{
    return object - V8_TAG + (uint64_t)offset;
}

uint64_t v8_field(struct v8 *v8, uint64_t object, int64_t offset)
{
    return v8_is_object(object) ? runtime_word(v8->memory, address_of(object, offset)) : 0;
}

uint32_t v8_field32(struct v8 *v8, uint64_t object, int64_t offset)
{
    return (uint32_t)runtime_number(v8->memory, address_of(object, offset), sizeof(uint32_t));
}

static int64_t map_words(struct v8 *v8, uint64_t object, int offset)
{
    const uint64_t map = v8_field(v8, object, 0);
    return v8_type_of_map(v8, map) == V8_NO_TYPE ? 0 : (uint8_t)v8_field32(v8, map, offset);
}

int64_t v8_first_property(struct v8 *v8, uint64_t object)
{
    return map_words(v8, object, v8->layout.map.first_property) * V8_WORD;
}

int64_t v8_object_size(struct v8 *v8, uint64_t object)
{
    return map_words(v8, object, v8->layout.map.size_in_words) * V8_WORD;
}

int32_t v8_array_length(struct v8 *v8, uint64_t array)
{
    return v8_smi(v8_field(v8, array, ARRAY_LENGTH));
}

uint64_t v8_element(struct v8 *v8, uint64_t array, int64_t index)
{
    return index >= 0 && index < v8_array_length(v8, array)
               ? v8_field(v8, array, ARRAY_DATA + index * V8_WORD) & ~(uint64_t)WEAK_TAG
               : 0;
}

/* Only a map's map is its own map. An object that the GC has moved has an untagged word instead. */
int v8_type_of_map(struct v8 *v8, uint64_t map)
{
    if (!v8_is_object(map))
        return V8_NO_TYPE;
    union map_value *known = map_put(&v8->recent.types, map);
    if (!known->number) {
        const uint64_t meta_map = v8_field(v8, map, 0);
        if (meta_map && v8_field(v8, meta_map, 0) == meta_map)
            known->number = 1U + (uint16_t)v8_field32(v8, map, v8->layout.map.instance_type);
    }
    return (int)known->number - 1;
}

static int type_of(struct v8 *v8, uint64_t object)
{
    return v8_type_of_map(v8, v8_field(v8, object, 0));
}

bool v8_has_type(struct v8 *v8, uint64_t object, int type)
{
    return type > 0 && type_of(v8, object) == type;
}

struct v8_bytes v8_read_bytes(struct v8 *v8, uint64_t address, int64_t size, struct buffer *storage)
{
    storage->size = 0;
    if (size <= 0 || size > MAX_TABLE_SIZE ||
        !runtime_read_cached(v8->memory, address, buffer_reserve(storage, (size_t)size),
                             (size_t)size))
        return (struct v8_bytes){0};
    return (struct v8_bytes){.data = (const uint8_t *)storage->data, .size = (size_t)size};
}

static struct v8_bytes read_array(struct v8 *v8, uint64_t array, int data, struct buffer *storage)
{
    return v8_read_bytes(v8, address_of(array, data), v8_array_length(v8, array), storage);
}

struct v8_bytes v8_read_byte_array(struct v8 *v8, uint64_t array, struct buffer *storage)
{
    return v8_has_type(v8, array, v8->layout.type.byte_array) ||
                   v8_has_type(v8, array, v8->layout.type.trusted_byte_array)
               ? read_array(v8, array, ARRAY_DATA, storage)
               : (struct v8_bytes){0};
}

struct v8_bytes v8_read_bytecode(struct v8 *v8, uint64_t array, struct buffer *storage)
{
    return read_array(v8, array, v8->layout.bytecode.data, storage);
}

bool v8_is_string(struct v8 *v8, uint64_t object)
{
    const int type = type_of(v8, object);
    return type != V8_NO_TYPE && type < FIRST_NONSTRING_TYPE;
}

struct string_walk {
    struct v8 *v8;
    struct v8_text_visitor visitor;
    unsigned parts;
};

static bool visit_units(const struct string_walk *walk, uint64_t address, uint64_t count,
                        size_t width)
{
    enum { PIECE_LENGTH = 32 << 10 };
    AUTO_BUFFER struct buffer storage = {0};
    for (uint64_t done = 0; done < count; done += PIECE_LENGTH) {
        const size_t length = MIN(count - done, (uint64_t)PIECE_LENGTH);
        const struct v8_bytes units =
            v8_read_bytes(walk->v8, address + done * width, (int64_t)(length * width), &storage);
        if (!units.size || !walk->visitor.visit(walk->visitor.context, units.data, length, width))
            return false;
    }
    return true;
}

/* The characters from `start` up to `end` (src/objects/string.tq). */
static bool visit_part(struct string_walk *walk, uint64_t string, uint64_t start, uint64_t end)
{
    struct v8 *v8 = walk->v8;
    if (start >= end)
        return true;
    if (!v8_is_string(v8, string) || end > v8_field32(v8, string, STRING_LENGTH) ||
        ++walk->parts > MAX_STRING_PARTS)
        return false;
    const int type = type_of(v8, string), representation = type & REPRESENTATION_MASK;
    const size_t width = type & ONE_BYTE_TAG ? 1 : 2;
    if (representation == SEQUENTIAL)
        return visit_units(walk, address_of(string, STRING_FIRST) + start * width, end - start,
                           width);
    const uint64_t first = v8_field(v8, string, STRING_FIRST);
    const uint64_t second = v8_field(v8, string, STRING_SECOND);
    switch (representation) {
    case EXTERNAL:
        return !(type & UNCACHED_TAG) &&
               visit_units(walk, second + start * width, end - start, width);
    case CONS: {
        const uint64_t middle = v8_field32(v8, first, STRING_LENGTH);
        return visit_part(walk, first, start, MIN(end, middle)) &&
               visit_part(walk, second, MAX(start, middle) - middle, MAX(end, middle) - middle);
    }
    case SLICED:
        return visit_part(walk, first, start + (second >> 32), end + (second >> 32));
    default:
        return representation == THIN && visit_part(walk, first, start, end);
    }
}

bool v8_visit_string(struct v8 *v8, uint64_t string, uint32_t limit, struct v8_text_visitor visitor)
{
    return v8_is_string(v8, string) &&
           visit_part(&(struct string_walk){.v8 = v8, .visitor = visitor}, string, 0,
                      MIN(v8_field32(v8, string, STRING_LENGTH), limit));
}

static bool add_units(void *out, const void *units, size_t count, size_t width)
{
    return text_add_units(out, units, count, width);
}

bool v8_read_name(struct v8 *v8, uint64_t string, struct buffer *out)
{
    return v8_visit_string(v8, string, MAX_NAME_LENGTH,
                           (struct v8_text_visitor){.visit = add_units, .context = out});
}
