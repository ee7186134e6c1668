#include "libcore/unwind/runtimes/java/objects.h"

#include "libcore/unwind/runtimes/java/jvm.h"
#include "libcore/unwind/runtimes/java/methods.h"

enum { REFERENCE = 0, MAX_SUPERCLASSES = 32, SHIFT_MASK = 63 };

#define AQS "java.util.concurrent.locks.AbstractQueuedSynchronizer"
#define LONG_AQS "java.util.concurrent.locks.AbstractQueuedLongSynchronizer"

static const struct {
    const char *klass, *name;
    size_t size; /* or REFERENCE */
} fields[JAVA_FIELDS] = {
    [STRING_VALUE] = {"java.lang.String", "value", REFERENCE},
    [STRING_CODER] = {"java.lang.String", "coder", sizeof(int8_t)},
    [THREAD_NAME] = {"java.lang.Thread", "name", REFERENCE},
    [THREAD_ID] = {"java.lang.Thread", "tid", sizeof(int64_t)},
    [THREAD_EETOP] = {"java.lang.Thread", "eetop", sizeof(int64_t)},
    [THREAD_STATUS] = {"java.lang.Thread", "threadStatus", sizeof(int32_t)},
    [THREAD_HOLDER] = {"java.lang.Thread", "holder", REFERENCE},
    [THREAD_PARK_BLOCKER] = {"java.lang.Thread", "parkBlocker", REFERENCE},
    [HOLDER_STATUS] = {"java.lang.Thread$FieldHolder", "threadStatus", sizeof(int32_t)},
    [SYNCHRONIZER_OWNER] = {"java.util.concurrent.locks.AbstractOwnableSynchronizer",
                            "exclusiveOwnerThread", REFERENCE},
    [CONDITION_SYNCHRONIZER] = {AQS "$ConditionObject", "this$0", REFERENCE},
    [SYNCHRONIZER_TAIL] = {AQS, "tail", REFERENCE},
    [NODE_PREVIOUS] = {AQS "$Node", "prev", REFERENCE},
    [NODE_THREAD] = {AQS "$Node", "thread", REFERENCE},
    [NODE_WAITER] = {AQS "$Node", "waiter", REFERENCE},
    [LONG_CONDITION_SYNCHRONIZER] = {LONG_AQS "$ConditionObject", "this$0", REFERENCE},
    [LONG_SYNCHRONIZER_TAIL] = {LONG_AQS, "tail", REFERENCE},
    [LONG_NODE_PREVIOUS] = {LONG_AQS "$Node", "prev", REFERENCE},
    [LONG_NODE_WAITER] = {LONG_AQS "$Node", "waiter", REFERENCE},
    [VIRTUAL_THREAD_CARRIER] = {"java.lang.VirtualThread", "carrierThread", REFERENCE},
    [VIRTUAL_THREAD_CONTINUATION] = {"java.lang.VirtualThread", "cont", REFERENCE},
    [CONTINUATION_TAIL] = {"jdk.internal.vm.Continuation", "tail", REFERENCE},
    [CHUNK_PARENT] = {"jdk.internal.vm.StackChunk", "parent", REFERENCE},
    [CHUNK_SP] = {"jdk.internal.vm.StackChunk", "sp", sizeof(int32_t)},
    [CHUNK_BOTTOM] = {"jdk.internal.vm.StackChunk", "bottom", sizeof(int32_t)},
};

/*
 * The generational ZGC keeps a pointer's colour below its address. On x86 the address begins just
 * above the one bit of four that is set for the latest remapping.
 */
static uint64_t uncolor(const struct jvm *jvm, uint64_t pointer)
{
    enum { REMAPPED_SHIFT = 12, REMAPPED_MASK = 0xf, AARCH64_SHIFT = 16 };
    const unsigned remapped = pointer >> REMAPPED_SHIFT & REMAPPED_MASK;
    if (!jvm->structs.flags.generational_zgc)
        return pointer;
    if (jvm->walk.instruction_set == INSTRUCTIONS_AARCH64)
        return pointer >> AARCH64_SHIFT;
    return remapped ? pointer >> (REMAPPED_SHIFT + 1 + __builtin_ctz(remapped)) : 0;
}

uint64_t object_of_handle(const struct jvm *jvm, uint64_t field)
{
    const uint64_t word = jvm_word(jvm, field);
    return jvm->structs.version >= 17 ? uncolor(jvm, jvm_word(jvm, word)) : word;
}

static uint64_t widen(const struct jvm *jvm, uint64_t narrow, uint64_t base, uint64_t shift)
{
    return narrow ? jvm_word(jvm, base) + (narrow << (jvm_u4(jvm, shift) & SHIFT_MASK)) : 0;
}

static uint64_t read_reference(const struct jvm *jvm, uint64_t address)
{
    const struct vm_structs *structs = &jvm->structs;
    return structs->flags.compressed_oops
               ? widen(jvm, jvm_u4(jvm, address), structs->heap.oop_base, structs->heap.oop_shift)
               : uncolor(jvm, jvm_word(jvm, address));
}

uint64_t object_class(const struct jvm *jvm, uint64_t object)
{
    const struct vm_structs *structs = &jvm->structs;
    if (!structs->flags.compressed_class_pointers)
        return jvm_word(jvm, object + structs->heap.klass_in_object);
    const uint64_t narrow =
        structs->flags.compact_object_headers
            ? jvm_word(jvm, object) >> (structs->heap.klass_in_mark & SHIFT_MASK)
            : jvm_u4(jvm, object + structs->heap.klass_in_object);
    return widen(jvm, narrow, structs->heap.klass_base, structs->heap.klass_shift);
}

/* An instance's size, with flags in its low bits. For an array it is negative, and has parts. */
static uint64_t layout_helper(const struct jvm *jvm, uint64_t object)
{
    return jvm_u4(jvm, object_class(jvm, object) + jvm->structs.klass.layout_helper);
}

uint64_t object_end(const struct jvm *jvm, uint64_t object)
{
    return object + (layout_helper(jvm, object) & -sizeof(uint64_t));
}

static bool is_field_named(const struct jvm *jvm, uint64_t klass, uint64_t index, const char *name)
{
    const uint64_t pool = jvm_word(jvm, klass + jvm->structs.klass.constants);
    AUTO_BUFFER struct buffer text = {0};
    return constant_add_text(jvm, pool, index, &text) && strcmp(buffer_text(&text), name) == 0;
}

enum { MAX_FIELDS = 256 };

static uint64_t find_in_field_array(const struct jvm *jvm, uint64_t klass, const char *name)
{
    enum { TAG_BITS = 2 };
    struct {
        uint16_t access_flags, name_index, signature_index, initval_index;
        uint32_t packed_offset;
    } info;
    const struct vm_structs *structs = &jvm->structs;
    const uint64_t array = jvm_word(jvm, klass + structs->klass.fields) + structs->klass.array_data;
    const uint64_t count = jvm_u2(jvm, klass + structs->klass.java_fields_count);
    for (uint64_t i = 0; i < MIN(count, (uint64_t)MAX_FIELDS); i++)
        if (runtime_read_cached(jvm->memory, array + i * sizeof info, &info, sizeof info) &&
            is_field_named(jvm, klass, info.name_index, name))
            return info.packed_offset >> TAG_BITS;
    return 0;
}

/* After two counts, each field has five numbers, and one more for each of three of its flags. */
static uint64_t find_in_field_stream(const struct jvm *jvm, uint64_t klass, const char *name)
{
    enum { INITIALIZED = 1, GENERIC = 4, CONTENDED = 16, MAX_SIZE = 2048 };
    enum { NAME, SIGNATURE, OFFSET, ACCESS_FLAGS, FIELD_FLAGS, NUMBERS };
    char bytes[MAX_SIZE];
    const uint64_t array = jvm_word(jvm, klass + jvm->structs.klass.fields);
    const size_t size = MIN(jvm_u4(jvm, array), sizeof bytes);
    if (!runtime_read_cached(jvm->memory, array + jvm->structs.klass.array_data, bytes, size))
        return 0;
    struct compressed_stream stream = jvm_stream(jvm, bytes, size);
    uint32_t count = compressed_stream_read(&stream);
    compressed_stream_read(&stream);
    for (; count && !stream.bytes.damaged; count--) {
        uint32_t info[NUMBERS];
        for (size_t i = 0; i < NUMBERS; i++)
            info[i] = compressed_stream_read(&stream);
        if (is_field_named(jvm, klass, info[NAME], name))
            return info[OFFSET];
        for (int i = __builtin_popcount(info[FIELD_FLAGS] & (INITIALIZED | GENERIC | CONTENDED));
             i > 0; i--)
            compressed_stream_read(&stream);
    }
    return 0;
}

static void learn_field(struct jvm *jvm, uint64_t klass, enum java_field field)
{
    AUTO_BUFFER struct buffer name = {0};
    if (!class_add_name(jvm, klass, &name) || strcmp(buffer_text(&name), fields[field].klass) != 0)
        return;
    const uint64_t offset =
        (jvm->structs.version >= 21 ? find_in_field_stream
                                    : find_in_field_array)(jvm, klass, fields[field].name);
    if (offset)
        jvm->heap.fields[field] = (struct known_field){.klass = klass, .offset = offset};
}

bool object_has(struct jvm *jvm, uint64_t object, enum java_field field)
{
    const struct known_field *known = &jvm->heap.fields[field];
    uint64_t klass = object ? object_class(jvm, object) : 0;
    for (size_t i = 0; klass && i < MAX_SUPERCLASSES; i++) {
        if (!known->klass)
            learn_field(jvm, klass, field);
        if (klass == known->klass)
            return true;
        klass = jvm_word(jvm, klass + jvm->structs.klass.super);
    }
    return false;
}

uint64_t object_get(struct jvm *jvm, uint64_t object, enum java_field field)
{
    if (!object_has(jvm, object, field))
        return 0;
    const uint64_t address = object + jvm->heap.fields[field].offset;
    return fields[field].size == REFERENCE
               ? read_reference(jvm, address)
               : runtime_number(jvm->memory, address, fields[field].size);
}

/* Java 8 has an array of UTF-16. Later it is one of bytes, with that or with Latin-1. */
bool object_add_string(struct jvm *jvm, uint64_t string, size_t max_length, struct buffer *out)
{
    enum { TYPE_ARRAY_TAG = 0xc0, T_CHAR = 5, T_BYTE = 8 };
    const struct vm_structs *structs = &jvm->structs;
    const bool has_chars = structs->version == 8;
    const uint64_t array = object_get(jvm, string, STRING_VALUE);
    const uint64_t helper = layout_helper(jvm, array);
    const uint8_t tag = (uint8_t)(helper >> 24), header_size = (uint8_t)(helper >> 16),
                  element_type = (uint8_t)(helper >> 8);
    if (!array || tag != TYPE_ARRAY_TAG || element_type != (has_chars ? T_CHAR : T_BYTE))
        return false;
    const size_t class_size = structs->flags.compact_object_headers      ? 0
                              : structs->flags.compressed_class_pointers ? sizeof(uint32_t)
                                                                         : sizeof(uint64_t);
    const uint64_t length = jvm_u4(jvm, array + structs->heap.klass_in_object + class_size);
    const size_t width = has_chars || object_get(jvm, string, STRING_CODER) ? 2 : 1;
    return runtime_read_characters(jvm->memory, array + header_size,
                                   MIN(has_chars ? length : length / width, max_length), width,
                                   out);
}
