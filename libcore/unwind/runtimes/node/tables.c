#include "libcore/unwind/runtimes/node/tables.h"

#include <string.h>

/* Seven bits from each byte, the lowest first (src/base/vlq.h). */
static bool take_number(struct v8_bytes *bytes, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; bytes->size && shift < 64; shift += 7) {
        const uint8_t byte = *bytes->data++;
        bytes->size--;
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* src/codegen/source-position.h. An external position is in V8's own source. */
struct v8_position v8_position_unpack(uint64_t bits)
{
    enum { IS_EXTERNAL = 1, OFFSET_BITS = 30, INLINING_BITS = 16 };
    if (bits & IS_EXTERNAL)
        return (struct v8_position){.script_offset = V8_UNKNOWN, .inlining_id = V8_NOT_INLINED};
    return (struct v8_position){
        .script_offset = (int64_t)((bits >> 1) % (1U << OFFSET_BITS)) - 1,
        .inlining_id = (int32_t)((bits >> (1 + OFFSET_BITS)) % (1U << INLINING_BITS)) - 1};
}

/*
 * src/codegen/source-position-table.cc. Each entry has two differences from the last: of the code
 * offset, above one or two flags, and of the position, whose lowest bit is its sign.
 */
bool v8_find_position(struct v8_bytes table, bool has_breakable_bit, int64_t code_offset,
                      struct v8_position *position)
{
    int64_t offset = V8_FUNCTION_ENTRY;
    uint64_t bits = 0, advance, change;
    bool is_found = false;
    while (take_number(&table, &advance) && take_number(&table, &change)) {
        offset += (uint32_t)advance >> (has_breakable_bit ? 2 : 1);
        if (offset > code_offset)
            break;
        bits += change >> 1 ^ -(change & 1);
        is_found = true;
    }
    *position = v8_position_unpack(bits);
    return is_found;
}

/* With its prefix, or 0. The first four are the prefixes (src/interpreter/bytecodes.h). */
static size_t size_of_bytecode(struct v8_bytes bytecode, size_t offset,
                               const struct v8_bytecode_sizes *sizes, size_t count)
{
    enum { PREFIXES = 4 };
    if (offset >= bytecode.size)
        return 0;
    const uint8_t first = bytecode.data[offset];
    const bool has_prefix = first < PREFIXES;
    if (offset + has_prefix >= bytecode.size || bytecode.data[offset + has_prefix] >= count)
        return 0;
    const char *letters = sizes->letters[has_prefix ? 1 + first % 2 : 0];
    return has_prefix + (size_t)(letters[bytecode.data[offset + has_prefix]] - 'a' + 1);
}

/*
 * src/baseline/bytecode-offset-iterator.h. The table has the size of the prologue, and then that of
 * each bytecode's machine code.
 */
bool v8_find_bytecode_offset(struct v8_bytes table, struct v8_bytes bytecode,
                             const struct v8_bytecode_sizes *sizes, uint64_t code_offset,
                             int64_t *bytecode_offset)
{
    const size_t count = strlen(sizes->letters[0]);
    uint64_t code_start, code_size;
    size_t offset = 0;
    *bytecode_offset = V8_FUNCTION_ENTRY;
    if (!take_number(&table, &code_start))
        return false;
    while (take_number(&table, &code_size)) {
        const size_t size = size_of_bytecode(bytecode, offset, sizes, count);
        if (!size)
            return false;
        if (code_start <= code_offset)
            *bytecode_offset = (int64_t)offset;
        code_start += code_size;
        offset += size;
    }
    return offset == bytecode.size;
}

static uint64_t little_endian(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, bytes, size);
    return number;
}

/*
 * src/codegen/safepoint-table.h and maglev-safepoint-table.h. The word after the length gives the
 * sizes of an entry's fields: the offset, the index plus 1, the trampoline plus 1, and registers.
 */
bool v8_find_safepoint(struct v8_bytes table, size_t header_size, size_t extra_size,
                       uint64_t offset, struct v8_safepoint *safepoint)
{
    enum { HAS_DEOPTIMIZATIONS = 1, SIZE_MASK = 7 };
    if (table.size < MAX(header_size, 2 * sizeof(uint32_t)))
        return false;
    const uint64_t count = little_endian(table.data, sizeof(uint32_t));
    const uint64_t format = little_endian(table.data + sizeof(uint32_t), sizeof(uint32_t));
    const size_t registers_size = format >> 1 & SIZE_MASK, offset_size = format >> 4 & SIZE_MASK;
    const size_t index_size = format >> 7 & SIZE_MASK;
    const size_t entry_size = 2 * offset_size + index_size + extra_size + registers_size;
    if (!(format & HAS_DEOPTIMIZATIONS) || !offset_size ||
        count * entry_size > table.size - header_size)
        return false;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *entry = table.data + header_size + i * entry_size;
        *safepoint = (struct v8_safepoint){
            .return_offset = little_endian(entry, offset_size),
            .deoptimization_index = (int64_t)little_endian(entry + offset_size, index_size) - 1};
        if (safepoint->return_offset == offset ||
            little_endian(entry + offset_size + index_size, offset_size) == offset + 1)
            return true;
    }
    return false;
}

/* src/deoptimizer/translation-opcode.h. The first two opcodes are interpreted frames. */
enum { INTERPRETED_FRAME_OPCODES = 2, JAVASCRIPT_FRAME_OPCODES = 4, MAX_OPERANDS = 9 };

struct operation {
    uint8_t opcode;
    uint64_t operands[MAX_OPERANDS];
};

/* The last opcode repeats operations. Each byte beyond it is that too, with its count built in. */
static bool take_operation(struct v8_bytes *bytes, const char *operand_counts,
                           struct operation *operation)
{
    const size_t opcodes = strlen(operand_counts);
    if (!bytes->size)
        return false;
    bytes->size--;
    *operation = (struct operation){.opcode = *bytes->data++};
    if (operation->opcode >= opcodes) {
        *operation = (struct operation){.opcode = (uint8_t)(opcodes - 1),
                                        .operands = {operation->opcode - opcodes}};
        return true;
    }
    for (int i = 0; i < operand_counts[operation->opcode] - '0'; i++)
        if (!take_number(bytes, &operation->operands[i]))
            return false;
    return true;
}

static struct v8_bytes bytes_from(struct v8_bytes bytes, uint64_t start)
{
    return start < bytes.size
               ? (struct v8_bytes){.data = bytes.data + start, .size = bytes.size - start}
               : (struct v8_bytes){0};
}

/* The lowest bit is the sign, and the rest the magnitude. */
static int64_t signed_operand(uint64_t bits)
{
    return bits & 1 ? -(int64_t)(bits >> 1) : (int64_t)(bits >> 1);
}

/*
 * DeoptTranslationIterator in src/objects/deoptimization-data.cc. The first operation says how far
 * back an earlier translation lies, and how many of the frames are JavaScript's. An operation that
 * repeats stands for those at the same places of that earlier one.
 */
size_t v8_list_translated_frames(struct v8_bytes translations, size_t start,
                                 const char *operand_counts, struct v8_translated_frame *frames,
                                 size_t capacity)
{
    const size_t repeat_opcode = strlen(operand_counts) - 1;
    struct v8_bytes own = bytes_from(translations, start);
    struct operation begin, operation, earlier_operation;
    if (!take_operation(&own, operand_counts, &begin))
        return 0;
    struct v8_bytes earlier = bytes_from(translations, start - begin.operands[0]);
    take_operation(&earlier, operand_counts, &earlier_operation);
    size_t count = 0;
    for (uint64_t left = begin.operands[2] >> 1, repeats = 0; left;) {
        const bool has_earlier = take_operation(&earlier, operand_counts, &earlier_operation);
        if (!repeats && !take_operation(&own, operand_counts, &operation))
            return 0;
        if (!repeats && operation.opcode == repeat_opcode)
            repeats = operation.operands[0];
        if (repeats && !has_earlier)
            return 0;
        if (repeats) {
            repeats--;
            operation = earlier_operation;
        }
        left -= operation.opcode < JAVASCRIPT_FRAME_OPCODES;
        if (operation.opcode >= INTERPRETED_FRAME_OPCODES)
            continue;
        if (count == capacity)
            return 0;
        frames[count++] =
            (struct v8_translated_frame){.bytecode_offset = signed_operand(operation.operands[0]),
                                         .literal_index = signed_operand(operation.operands[1])};
    }
    return count;
}
