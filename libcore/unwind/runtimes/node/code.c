#include "libcore/unwind/runtimes/node/code.h"

/* kCodeAlignment in src/common/globals.h is a multiple, and kPageSizeBits is in build_config.h. */
enum { CODE_ALIGNMENT = 32, HEAP_PAGE_SIZE = 256 << 10, SCAN_SIZE = 4096 };
/* src/objects/instruction-stream.h, code-kind.h and shared-function-info.tq */
enum { STREAM_CODE = 8, KIND_MASK = 0xf, WRAPPER_SHARED = 8 };

/*
 * src/objects/deoptimization-data.h. The second three count from the inlining positions' index, and
 * the entries are those of the places where the code can be deoptimised.
 */
enum { TRANSLATIONS_INDEX = 0, ENTRY_SIZE = 3, ENTRY_TRANSLATION = 1 };
enum { OWNER = -1, EXITS_START = 1, FIRST_ENTRY = 4 };

/* InliningPosition in src/codegen/source-position.h. */
struct inlining {
    uint64_t call_position;
    int32_t literal_index; /* of the function; -1 for the one that was compiled */
    uint32_t padding;
};

static bool is_header_map(struct v8 *v8, uint64_t word)
{
    enum { ADDRESS_BITS = 48 };
    const struct v8_layout *layout = &v8->layout;
    return word >> ADDRESS_BITS == 0 &&
           v8_type_of_map(v8, word) == (layout->type.instruction_stream ?: layout->type.code);
}

/*
 * V8's own index from addresses to code cannot be reached from outside, but the instructions follow
 * a header, which starts with a map. Returns where they start, or 0 if the page has no header up to
 * there. Code of more than a page is not found beyond its first.
 */
static uint64_t scan_for_start(struct v8 *v8, uint64_t address)
{
    const uint64_t header_size = (uint64_t)v8->layout.code.header_size;
    const uint64_t page = address - address % HEAP_PAGE_SIZE;
    const union map_value *known = map_find(&v8->recent.codeless, page);
    const uint64_t lowest = known ? known->number : page;
    uint64_t words[SCAN_SIZE / V8_WORD], loaded = UINT64_MAX;
    for (uint64_t start = address - address % CODE_ALIGNMENT;
         start > lowest && start - page >= header_size; start -= CODE_ALIGNMENT) {
        const uint64_t header = start - header_size, block = header - header % SCAN_SIZE;
        if (block != loaded && !runtime_read(v8->memory, block, words, sizeof words))
            break;
        loaded = block;
        if (is_header_map(v8, words[header % SCAN_SIZE / V8_WORD]))
            return start;
    }
    map_put(&v8->recent.codeless, page)->number = MAX(lowest, address);
    return 0;
}

static enum v8_code_kind kind_of(struct v8 *v8, uint64_t code)
{
    const struct v8_layout *layout = &v8->layout;
    const int kind = (int)(v8_field32(v8, code, layout->code.flags) & KIND_MASK);
    /* The compilers' kinds come last, in the same order as ours. */
    if (kind >= layout->code.baseline_kind)
        return MIN(V8_CODE_BASELINE + kind - layout->code.baseline_kind, V8_CODE_TURBOFAN);
    return kind == layout->code.regexp_kind ? V8_CODE_REGEXP : V8_CODE_BUILTIN;
}

static struct v8_code read_code(struct v8 *v8, uint64_t start, uint64_t address)
{
    const struct v8_layout *layout = &v8->layout;
    const uint64_t header = start - (uint64_t)layout->code.header_size + V8_TAG;
    const bool has_stream = layout->type.instruction_stream;
    const uint64_t object = has_stream ? v8_field(v8, header, STREAM_CODE) : header;
    const uint64_t size = v8_field32(v8, object, layout->code.instruction_size);
    if (!v8_has_type(v8, object, layout->type.code) || address - start >= size ||
        (has_stream && v8_field(v8, object, layout->code.instruction_start) != start))
        return (struct v8_code){.kind = V8_CODE_GONE};
    return (struct v8_code){
        .kind = kind_of(v8, object), .object = object, .start = start, .size = size};
}

/* V8 may copy its builtins next to the code that calls them. */
struct v8_code v8_find_code(struct v8 *v8, uint64_t address)
{
    const uint64_t key = address / CODE_ALIGNMENT;
    const union map_value *known = map_find(&v8->recent.code_starts, key);
    const struct v8_code code = known ? read_code(v8, known->number, address) : (struct v8_code){0};
    if (code.object)
        return code;
    const uint64_t start = scan_for_start(v8, address);
    if (!start)
        return (struct v8_code){.kind = V8_CODE_BUILTIN};
    map_put(&v8->recent.code_starts, key)->number = start;
    return read_code(v8, start, address);
}

static uint64_t deoptimization_element(struct v8 *v8, const struct v8_code *code, int64_t index)
{
    return v8_element(v8, v8_field(v8, code->object, v8->layout.code.data), index);
}

static uint64_t literal(struct v8 *v8, const struct v8_code *code, int64_t index)
{
    return v8_element(
        v8, deoptimization_element(v8, code, v8->layout.deoptimization.literals_index), index);
}

bool v8_code_is_of(struct v8 *v8, const struct v8_code *code, uint64_t shared)
{
    const struct v8_layout *layout = &v8->layout;
    if (code->kind < V8_CODE_BASELINE || !v8_has_type(v8, shared, layout->type.shared))
        return false;
    if (code->kind == V8_CODE_BASELINE) {
        const uint64_t bytecode = v8_baseline_bytecode(v8, code->object);
        return bytecode && bytecode == v8_function_bytecode(v8, shared);
    }
    const uint64_t owner =
        deoptimization_element(v8, code, layout->deoptimization.inlining_positions_index + OWNER);
    return owner == shared || (v8_has_type(v8, owner, layout->type.shared_wrapper) &&
                               v8_field(v8, owner, WRAPPER_SHARED) == shared);
}

int64_t v8_bytecode_position(struct v8 *v8, uint64_t bytecode, int64_t offset)
{
    AUTO_BUFFER struct buffer storage = {0};
    const struct v8_bytes table =
        v8_read_byte_array(v8, v8_field(v8, bytecode, v8->layout.bytecode.positions), &storage);
    struct v8_position position;
    return v8_find_position(table, v8->layout.has_breakable_bit, offset, &position)
               ? position.script_offset
               : V8_UNKNOWN;
}

static struct v8_bytes read_positions(struct v8 *v8, const struct v8_code *code,
                                      struct buffer *storage)
{
    return v8_read_byte_array(v8, v8_field(v8, code->object, v8->layout.code.positions), storage);
}

static int64_t baseline_position(struct v8 *v8, const struct v8_code *code, uint64_t code_offset)
{
    AUTO_BUFFER struct buffer table = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    const uint64_t bytecode = v8_baseline_bytecode(v8, code->object);
    int64_t offset;
    return v8_find_bytecode_offset(read_positions(v8, code, &table),
                                   v8_read_bytecode(v8, bytecode, &bytes),
                                   v8->layout.bytecode_sizes, code_offset, &offset)
               ? v8_bytecode_position(v8, bytecode, offset)
               : V8_UNKNOWN;
}

/* The metadata follows the instructions, as its size does theirs, and starts with the table. */
static bool find_safepoint(struct v8 *v8, const struct v8_code *code, uint64_t offset,
                           struct v8_safepoint *safepoint)
{
    enum { MAGLEV_HEADER_SIZE = 16, TURBOFAN_HEADER_SIZE = 8 };
    AUTO_BUFFER struct buffer storage = {0};
    const int64_t skipped = v8->layout.code.safepoint_length;
    const int64_t size =
        v8_field32(v8, code->object, v8->layout.code.instruction_size + (int64_t)sizeof(uint32_t));
    const struct v8_bytes table =
        v8_read_bytes(v8, code->start + code->size + (uint64_t)skipped, size - skipped, &storage);
    return code->kind == V8_CODE_MAGLEV
               ? v8_find_safepoint(table, (size_t)(MAGLEV_HEADER_SIZE - skipped), 1, offset,
                                   safepoint)
               : v8_find_safepoint(table, TURBOFAN_HEADER_SIZE, 0, offset, safepoint);
}

static bool add_place(struct v8_places *places, uint64_t shared, int64_t script_offset)
{
    if (places->count == COUNT_OF(places->items))
        return false;
    places->items[places->count++] =
        (struct v8_place){.shared = shared, .script_offset = script_offset};
    return true;
}

/* Each inlined function has the position of its call, which may be in an inlined one again. */
static bool add_by_position(struct v8 *v8, const struct v8_code *code, uint64_t shared,
                            struct v8_position position, struct v8_places *places)
{
    if (position.inlining_id == V8_NOT_INLINED)
        return add_place(places, shared, position.script_offset);
    AUTO_BUFFER struct buffer storage = {0};
    const struct v8_bytes inlinings = v8_read_byte_array(
        v8, deoptimization_element(v8, code, v8->layout.deoptimization.inlining_positions_index),
        &storage);
    struct inlining inlining;
    const size_t index = (size_t)position.inlining_id;
    if (index >= inlinings.size / sizeof inlining)
        return false;
    memcpy(&inlining, inlinings.data + index * sizeof inlining, sizeof inlining);
    return add_place(places,
                     inlining.literal_index == -1 ? shared
                                                  : literal(v8, code, inlining.literal_index),
                     position.script_offset) &&
           add_by_position(v8, code, shared, v8_position_unpack(inlining.call_position), places);
}

/* Code without positions still says, at each call, what frames it would be deoptimised into. */
static bool add_by_translation(struct v8 *v8, const struct v8_code *code, uint64_t shared,
                               int64_t index, struct v8_places *places)
{
    AUTO_BUFFER struct buffer storage = {0};
    const int64_t entry =
        v8->layout.deoptimization.inlining_positions_index + FIRST_ENTRY + index * ENTRY_SIZE;
    struct v8_translated_frame frames[COUNT_OF(places->items)];
    const size_t count = v8_list_translated_frames(
        v8_read_byte_array(v8, deoptimization_element(v8, code, TRANSLATIONS_INDEX), &storage),
        (size_t)v8_smi(deoptimization_element(v8, code, entry + ENTRY_TRANSLATION)),
        v8->layout.deoptimization.operand_counts, frames, COUNT_OF(frames));
    for (size_t i = count; i-- > 0;) {
        const uint64_t function = literal(v8, code, frames[i].literal_index);
        add_place(places, function,
                  v8_bytecode_position(v8, v8_function_bytecode(v8, function),
                                       frames[i].bytecode_offset));
    }
    return count && places->items[count - 1].shared == shared;
}

static bool add_without_positions(struct v8 *v8, const struct v8_code *code, uint64_t shared,
                                  uint64_t offset, bool is_return, struct v8_places *places)
{
    struct v8_safepoint safepoint;
    if (code->kind != V8_CODE_MAGLEV || !v8->layout.deoptimization.operand_counts)
        return false;
    if (is_return && find_safepoint(v8, code, offset, &safepoint) &&
        safepoint.deoptimization_index != V8_UNKNOWN)
        return add_by_translation(v8, code, shared, safepoint.deoptimization_index, places);
    runtime_notify(v8->runtime, "this Node's Maglev compiler records only where its code calls; "
                                "other time there has no line, and is charged to the function "
                                "that it was inlined in");
    return add_place(places, shared, V8_UNKNOWN);
}

static bool add_optimized(struct v8 *v8, const struct v8_code *code, uint64_t shared,
                          uint64_t offset, bool is_return, struct v8_places *places)
{
    AUTO_BUFFER struct buffer storage = {0};
    const struct v8_bytes table = read_positions(v8, code, &storage);
    if (!table.size)
        return add_without_positions(v8, code, shared, offset, is_return, places);
    /* The code ends with the calls of the deoptimiser, which have no positions. */
    const int64_t exits_start = v8_smi(deoptimization_element(
        v8, code, v8->layout.deoptimization.inlining_positions_index + EXITS_START));
    struct v8_safepoint safepoint = {.return_offset = offset};
    if (exits_start > 0 && (int64_t)offset >= exits_start &&
        !find_safepoint(v8, code, offset, &safepoint))
        return add_place(places, shared, V8_UNKNOWN);
    struct v8_position position;
    return v8_find_position(table, v8->layout.has_breakable_bit,
                            (int64_t)safepoint.return_offset - is_return, &position)
               ? add_by_position(v8, code, shared, position, places)
               : add_place(places, shared, V8_FUNCTION_START);
}

bool v8_code_places(struct v8 *v8, const struct v8_code *code, uint64_t shared, uint64_t address,
                    bool is_return, struct v8_places *places)
{
    const uint64_t offset = address - code->start;
    places->count = 0;
    return code->kind == V8_CODE_BASELINE
               ? add_place(places, shared, baseline_position(v8, code, offset - is_return))
               : add_optimized(v8, code, shared, offset, is_return, places);
}
