#include "libcore/instruments/heap/contents.h"

#include <ctype.h>

#include "libcore/base/text.h"
#include "libcore/symbol/demangle.h"

enum { WORD = sizeof(uint64_t), MAX_NAME_SIZE = 4000, SHORTEST_STRING = 4, STRING_SLACK = 32 };

void content_classifier_free(struct content_classifier *classifier)
{
    map_free(&classifier->by_word);
    intern_free(&classifier->names);
}

static uint64_t image_word(const struct content_classifier *classifier, uint64_t address)
{
    uint64_t word = 0;
    return module_map_read(classifier->module_map, &classifier->memory, address, &word, WORD) ==
                   WORD
               ? word
               : UINT64_MAX;
}

/* Reads the name of a type_info, which follows its vtable pointer, as a "_ZTS" symbol. */
static bool read_type_name(const struct content_classifier *classifier, uint64_t type, char *symbol)
{
    char *name = stpcpy(symbol, "_ZTS");
    const uint64_t address = image_word(classifier, type + WORD) & (UINT64_MAX >> 1);
    const size_t size =
        module_map_read(classifier->module_map, &classifier->memory, address, name, MAX_NAME_SIZE);
    if (size && *name == '*') /* of an anonymous namespace */
        memmove(name, name + 1, size - 1);
    return memchr(name, '\0', size);
}

/*
 * Before a vtable's functions stand the object's offset in the whole, and its type_info. That is
 * itself an object of one of the ABI's classes. Without RTTI only the vtable's symbol can tell.
 */
static char *name_class(struct content_classifier *classifier, uint64_t vtable)
{
    char symbol[MAX_NAME_SIZE + 8];
    uint64_t offset = 0;
    const uint64_t type = image_word(classifier, vtable - WORD);
    if (image_word(classifier, vtable - 2 * WORD) != 0)
        return NULL;
    if (!type) {
        const char *name = text_after(
            module_map_symbol(classifier->module_map, vtable, &offset) ?: "", "vtable for ");
        return name ? alloc_text(name) : NULL;
    }
    if (!read_type_name(classifier, image_word(classifier, image_word(classifier, type) - WORD),
                        symbol) ||
        !text_after(symbol, "_ZTSN10__cxxabiv1") || !read_type_name(classifier, type, symbol))
        return NULL;
    AUTO_FREE char *text = demangle(symbol);
    return alloc_text(text_after(text, "typeinfo name for ") ?: symbol + strlen("_ZTS"));
}

static uint32_t number_of(struct content_classifier *classifier, const char *name)
{
    for (size_t i = classifier->names.entries.count; i < COUNT_OF(plain_contents); i++)
        intern_text(&classifier->names, plain_contents[i]);
    return intern(&classifier->names, name, strlen(name));
}

const char *content_classifier_name(struct content_classifier *classifier, uint32_t contents)
{
    return contents < COUNT_OF(plain_contents)
               ? plain_contents[contents]
               : intern_text(&classifier->module_map->texts,
                             classifier->names.entries.items[contents].bytes);
}

static uint32_t class_of(struct content_classifier *classifier, uint64_t word)
{
    if (word % WORD || !module_map_find(classifier->module_map, word))
        return CONTENTS_UNKNOWN;
    const union map_value *known = map_find(&classifier->by_word, word);
    if (known)
        return (uint32_t)known->number;
    AUTO_FREE char *name = name_class(classifier, word);
    const uint32_t contents = name ? number_of(classifier, name) : CONTENTS_UNKNOWN;
    map_put(&classifier->by_word, word)->number = contents;
    return contents;
}

/* Text counts if it ends with a NUL and takes up much of the block, or fills all that is seen. */
static bool is_string(const char *bytes, uint64_t size)
{
    enum { LONGEST_CHARACTER = 4 };
    const size_t seen = MIN(size, (uint64_t)CONTENTS_SAMPLE_SIZE);
    size_t length = 0;
    while (length < seen && bytes[length]) {
        char character[LONGEST_CHARACTER + 1] = {0};
        uint32_t point = (uint8_t)bytes[length];
        size_t step = 1;
        if (!isascii((int)point))
            step = utf8_decode(
                memcpy(character, bytes + length, MIN(seen - length, (size_t)LONGEST_CHARACTER)),
                &point);
        if (!step || (text_is_control(point) && !strchr("\t\n\r\033", bytes[length])))
            return seen < size && length + LONGEST_CHARACTER > seen;
        length += step;
    }
    if (length == seen)
        return seen < size && memcmp(bytes, bytes + 1, seen - 1) != 0;
    return length >= SHORTEST_STRING && size <= 2 * length + STRING_SLACK;
}

uint32_t classify_contents(struct content_classifier *classifier, const char *bytes, uint64_t size)
{
    uint64_t word = 0;
    if (size >= WORD)
        memcpy(&word, bytes, WORD);
    /* The bytes of a pointer can look like a short text. */
    return class_of(classifier, word)
               ?: is_string(bytes, size) && !region_map_find(classifier->regions, word)
                  ? CONTENTS_STRING
                  : CONTENTS_UNKNOWN;
}

void classify_heap_contents(struct content_classifier *classifier,
                            const struct memory_snapshot *snapshot, struct heap *heap)
{
    const struct memory_copy *run = NULL;
    char start[CONTENTS_SAMPLE_SIZE];
    vec_each (block, &heap->blocks) {
        const size_t size = MIN(block->size, sizeof start);
        run = memory_snapshot_next_run(snapshot, block->address, run);
        const bool is_whole = run && block->address >= run->address &&
                              block->address + size <= run->address + run->size;
        if (!is_whole)
            memory_snapshot_read(snapshot, block->address, start, size);
        block->contents = classify_contents(
            classifier, is_whole ? run->bytes + (block->address - run->address) : start,
            block->size);
    }
    for (uint32_t i = 0; i < MAX(classifier->names.entries.count, COUNT_OF(plain_contents)); i++)
        vec_push(&heap->contents, content_classifier_name(classifier, i));
}
