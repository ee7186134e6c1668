#include "libcore/unwind/runtimes/java/methods.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/unwind/runtimes/java/jvm.h"

enum { MAX_SYMBOL_LENGTH = 2048, MAX_LINE_TABLE_SIZE = 1 << 18 };

struct compressed_stream jvm_stream(const struct jvm *jvm, const void *bytes, size_t size)
{
    return (struct compressed_stream){.bytes = bytes_of(bytes, size),
                                      .excludes_zero = jvm->structs.version >= 20};
}

/* A Symbol is in Java's modified UTF-8, which encodes each UTF-16 unit by itself. */
static bool add_symbol(const struct jvm *jvm, uint64_t symbol, struct buffer *out)
{
    uint8_t bytes[MAX_SYMBOL_LENGTH];
    uint16_t units[MAX_SYMBOL_LENGTH];
    const size_t length = jvm_u2(jvm, symbol + jvm->structs.symbol.length);
    if (!length || length > sizeof bytes ||
        !runtime_read_cached(jvm->memory, symbol + jvm->structs.symbol.body, bytes, length))
        return false;
    size_t count = 0;
    for (size_t at = 0; at < length;) {
        const unsigned first = bytes[at++], extra = first >= 0xe0 ? 2 : first >= 0xc0;
        unsigned unit = extra ? first & 0x3fU >> extra : first;
        if (first < ' ' || (first & 0xc0) == 0x80 || first >= 0xf0 || extra > length - at)
            return false;
        for (const size_t end = at + extra; at < end; at++) {
            if ((bytes[at] & 0xc0) != 0x80)
                return false;
            unit = unit << 6 | (bytes[at] & 0x3fU);
        }
        units[count++] = (uint16_t)unit;
    }
    return text_add_units(out, units, count, sizeof *units);
}

bool constant_add_text(const struct jvm *jvm, uint64_t pool, uint64_t index, struct buffer *out)
{
    const struct vm_structs *structs = &jvm->structs;
    const uint64_t slot = pool + structs->constant_pool.size + index * sizeof(uint64_t);
    return index && index < jvm_u4(jvm, pool + structs->constant_pool.length) &&
           add_symbol(jvm, jvm_word(jvm, slot), out);
}

/*
 * Java 8 tells anonymous classes apart by the hash of their Class object, which it makes when it
 * first prints the name. It does not describe the class's flags, which lie just before its version.
 */
static void add_identity_hash(const struct jvm *jvm, uint64_t klass, struct buffer *out)
{
    enum { IS_ANONYMOUS = 1 << 3, LOCK_MASK = 7, UNLOCKED = 1, HASH_SHIFT = 8 };
    if (!(jvm_u2(jvm, klass + jvm->structs.klass.minor_version - sizeof(uint16_t)) & IS_ANONYMOUS))
        return;
    const uint64_t mark = jvm_word(jvm, jvm_word(jvm, klass + jvm->structs.klass.java_mirror));
    const uint64_t hash = mark >> HASH_SHIFT & INT32_MAX;
    if (hash && (mark & LOCK_MASK) == UNLOCKED)
        buffer_printf(out, "/%" PRIu64, hash);
}

/* A hidden class, such as a lambda's, has a slash and a number after its name. */
bool class_add_name(const struct jvm *jvm, uint64_t klass, struct buffer *out)
{
    const size_t suffix_length = strlen("+0x0123456789abcdef");
    const struct vm_structs *structs = &jvm->structs;
    const size_t start = out->size;
    if (!add_symbol(jvm, jvm_word(jvm, klass + structs->klass.name), out))
        return false;
    for (char *slash = buffer_text(out) + start; (slash = strchr(slash, '/'));)
        *slash = '.';
    if (structs->version == 8) {
        add_identity_hash(jvm, klass, out);
    } else if (structs->version == 11) {
        const uint64_t loader_data = jvm_word(jvm, klass + structs->klass.class_loader_data);
        if (jvm_u1(jvm, loader_data + structs->klass.is_anonymous))
            buffer_printf(out, "/0x%016" PRIx64, klass);
    } else if (out->size - start > suffix_length &&
               text_after(out->data + out->size - suffix_length, "+0x")) {
        out->data[out->size - suffix_length] = '/';
    }
    return true;
}

/* The table follows the bytecode. Its size is not recorded, so other tables are read with it. */
static void read_line_table(const struct jvm *jvm, uint64_t const_method, struct method *method)
{
    enum { HAS_LINE_TABLE = 1 };
    const struct vm_structs *structs = &jvm->structs;
    const uint64_t words = jvm_u4(jvm, const_method + structs->const_method.total_words);
    const uint64_t start = method->code + method->code_size;
    const size_t size =
        MIN(const_method + words * sizeof(uint64_t) - start, (uint64_t)MAX_LINE_TABLE_SIZE);
    if (jvm_u1(jvm, const_method + structs->const_method.flags) & HAS_LINE_TABLE &&
        runtime_read_cached(jvm->memory, start, buffer_reserve(&method->line_table, size), size))
        method->line_table.size = size;
}

/*
 * The address may be any word of a stack. It is believed if it leads to a class whose constant
 * pool leads back to that class. After a redefinition, that is another pool than the method's.
 */
static struct method *read_method(const struct jvm *jvm, uint64_t address)
{
    enum { ACC_NATIVE = 0x100 };
    const struct vm_structs *structs = &jvm->structs;
    const uint64_t const_method = jvm_word(jvm, address + structs->method.const_method);
    const uint64_t pool = jvm_word(jvm, const_method + structs->const_method.constants);
    const uint64_t klass = jvm_word(jvm, pool + structs->constant_pool.pool_holder);
    const uint64_t newest_pool = jvm_word(jvm, klass + structs->klass.constants);
    AUTO_BUFFER struct buffer name = {0};
    AUTO_BUFFER struct buffer file = {0};
    if (!klass || jvm_word(jvm, newest_pool + structs->constant_pool.pool_holder) != klass ||
        !class_add_name(jvm, klass, &name))
        return NULL;
    buffer_add_char(&name, '.');
    if (!constant_add_text(jvm, pool, jvm_u2(jvm, const_method + structs->const_method.name_index),
                           &name))
        return NULL;
    const uint64_t file_index = jvm_u2(
        jvm, structs->version <= 11 ? klass + structs->klass.source_file_name_index
                                    : newest_pool + structs->constant_pool.source_file_name_index);
    constant_add_text(jvm, newest_pool, file_index, &file);

    struct method *method = NEW(
        struct method, .name = alloc_text(buffer_text(&name)),
        .file = alloc_text(buffer_text(&file)), .code = const_method + structs->const_method.size,
        .code_size = jvm_u2(jvm, const_method + structs->const_method.code_size),
        .is_native = jvm_u2(jvm, address + structs->method.access_flags) & ACC_NATIVE);
    read_line_table(jvm, const_method, method);
    return method;
}

/* An outdated stack may lead to a class that is just being unloaded, so it confirms nothing. */
struct method *method_at(struct jvm *jvm, uint64_t address)
{
    struct epoch *epoch = &jvm->epoch;
    struct method *known = map_get(&jvm->methods, address);
    if (known && known->checked_epoch == epoch->number)
        return known;
    struct method *method = address % sizeof(uint64_t) ? NULL : read_method(jvm, address);
    if (!method)
        return NULL;
    epoch->has_read_names = true;
    method->checked_epoch = epoch_is_stack_outdated(epoch) ? 0 : epoch->number;
    method->first_seen_ns =
        known && strcmp(known->name, method->name) == 0 ? known->first_seen_ns : epoch->now_ns;
    jvm_count_bytes(jvm, &method->bytes,
                    MAP_ENTRY_BYTES + sizeof *method + strlen(method->name) + strlen(method->file) +
                        method->line_table.capacity);
    if (known) {
        jvm->cached_bytes -= known->bytes;
        method_free(known);
    }
    return map_put(&jvm->methods, address)->pointer = method;
}

void method_free(void *pointer)
{
    struct method *method = pointer;
    free(method->name);
    free(method->file);
    buffer_free(&method->line_table);
    map_free(&method->frames);
    free(method);
}

struct frame method_frame(struct jvm *jvm, struct method *method, uint32_t bci)
{
    uint64_t *known = &map_put(&method->frames, bci)->number;
    if (*known)
        return (struct frame){.offset = *known - 1, .module = MODULE_RUNTIME};
    const struct compressed_stream table =
        jvm_stream(jvm, buffer_text(&method->line_table), method->line_table.size);
    const struct frame frame =
        runtime_frame(jvm->runtime, method->name, method->file,
                      bci < method->code_size ? line_number_from_bci(table, bci) : 0);
    jvm_count_bytes(jvm, &method->bytes, MAP_ENTRY_BYTES);
    *known = frame.module == MODULE_RUNTIME ? frame.offset + 1 : 0;
    return frame;
}
