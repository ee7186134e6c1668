/* V8's tables: what an encoder has written is found again, and a damaged table does no harm. */

#include "tests/unit/unit.h"

#include "libcore/base/alloc.h"
#include "libcore/unwind/runtimes/node/tables.h"

enum { ROUNDS = 300, ENTRIES = 20 };

static void add_number(struct buffer *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buffer_add_char(out, (char)(number | 0x80));
    buffer_add_char(out, (char)number);
}

static struct v8_bytes bytes_of(const struct buffer *buffer)
{
    return (struct v8_bytes){.data = (const uint8_t *)buffer->data, .size = buffer->size};
}

/* In a block of its very size, for the sanitizer. It is valid until the next call. */
static struct v8_bytes damaged(const struct buffer *buffer)
{
    static uint8_t *copy;
    AUTO_BUFFER struct buffer bytes = {0};
    mangle(&bytes, buffer->data, buffer->size);
    free(copy);
    copy = alloc_copy(bytes.data, bytes.size);
    return (struct v8_bytes){.data = copy, .size = bytes.size};
}

TEST(each_source_position_holds_until_the_next)
{
    for (int round = 0; round < ROUNDS; round++) {
        const bool has_breakable_bit = round % 2;
        const unsigned flag_bits = has_breakable_bit ? 2 : 1;
        AUTO_BUFFER struct buffer table = {0};
        struct v8_position positions[ENTRIES], found;
        int64_t offsets[ENTRIES], offset = V8_FUNCTION_ENTRY, last = 0;
        for (size_t i = 0; i < ENTRIES; i++) {
            const uint64_t advance = 1 + random_below(300);
            offsets[i] = offset += (int64_t)advance;
            positions[i] = (struct v8_position){.script_offset = (int64_t)random_below(1 << 29),
                                                .inlining_id = (int32_t)random_below(9) - 1};
            const int64_t bits = (positions[i].script_offset + 1) << 1 |
                                 (int64_t)(positions[i].inlining_id + 1) << 31;
            add_number(&table, advance << flag_bits | random_below(1U << flag_bits));
            add_number(&table,
                       (uint64_t)(bits >= last ? 2 * (bits - last) : 2 * (last - bits) - 1));
            last = bits;
        }
        assert_false(v8_find_position(bytes_of(&table), has_breakable_bit, offsets[0] - 1, &found));
        for (size_t i = 0; i + 1 < ENTRIES; i++) {
            const int64_t at = round % 4 < 2 ? offsets[i] : offsets[i + 1] - 1;
            assert_true(v8_find_position(bytes_of(&table), has_breakable_bit, at, &found));
            assert_int_equal(found.script_offset, positions[i].script_offset);
            assert_int_equal(found.inlining_id, positions[i].inlining_id);
            v8_find_position(damaged(&table), has_breakable_bit, at, &found);
            assert_true(found.script_offset >= V8_UNKNOWN && found.inlining_id >= V8_NOT_INLINED);
        }
    }
}

TEST(baseline_code_leads_to_its_bytecode_only_with_the_right_sizes)
{
    static const struct v8_bytecode_sizes sizes = {.letters = {"aaaaabc", "aaaaace", "aaaaaei"}};
    static const struct v8_bytecode_sizes others = {.letters = {"aaaa", "aaaa", "aaaa"}};
    for (int round = 0; round < ROUNDS; round++) {
        AUTO_BUFFER struct buffer table = {0};
        AUTO_BUFFER struct buffer bytecode = {0};
        uint64_t starts[ENTRIES + 1] = {1 + random_below(200)};
        int64_t offsets[ENTRIES], found;
        add_number(&table, starts[0]);
        for (size_t i = 0; i < ENTRIES; i++) {
            const uint64_t scale = random_below(V8_OPERAND_SCALES), operands = random_below(3);
            offsets[i] = (int64_t)bytecode.size;
            buffer_add_repeated(&bytecode, (char)(scale - 1), scale > 0);
            buffer_add_char(&bytecode, (char)(4 + operands));
            buffer_add_repeated(&bytecode, (char)random_below(256), operands << scale);
            starts[i + 1] = starts[i] + 1 + random_below(200);
            add_number(&table, starts[i + 1] - starts[i]);
        }
        for (size_t i = 0; i < ENTRIES; i++) {
            const uint64_t at = starts[i] - round % 2;
            assert_true(
                v8_find_bytecode_offset(bytes_of(&table), bytes_of(&bytecode), &sizes, at, &found));
            assert_int_equal(found, at == starts[i] ? offsets[i]
                                    : i             ? offsets[i - 1]
                                                    : V8_FUNCTION_ENTRY);
            if (v8_find_bytecode_offset(bytes_of(&table), damaged(&bytecode), &sizes, at, &found))
                assert_true(found < (int64_t)bytecode.size);
        }
        assert_false(
            v8_find_bytecode_offset(bytes_of(&table), bytes_of(&bytecode), &others, 0, &found));
    }
}

TEST(a_safepoint_is_found_by_its_call_or_its_trampoline)
{
    enum { TRAMPOLINES = 100 };
    for (int round = 0; round < ROUNDS; round++) {
        const size_t offset_size = 1 + random_below(4), index_size = 1 + random_below(4);
        const size_t registers_size = random_below(5), extra_size = random_below(2);
        const uint32_t header[] = {
            ENTRIES, (uint32_t)(1 | registers_size << 1 | offset_size << 4 | index_size << 7)};
        AUTO_BUFFER struct buffer table = {0};
        struct v8_safepoint found;
        buffer_add(&table, header, sizeof header);
        for (uint32_t i = 0; i < ENTRIES; i++) {
            buffer_add(&table, &(uint32_t){2 * i}, offset_size);
            buffer_add(&table, &(uint32_t){i}, index_size);
            buffer_add(&table, &(uint32_t){TRAMPOLINES + i + 1}, offset_size);
            buffer_add_repeated(&table, -1, registers_size + extra_size);
        }
        for (uint64_t i = 0; i < ENTRIES; i++) {
            const uint64_t at = round % 2 ? 2 * i : TRAMPOLINES + i;
            assert_true(v8_find_safepoint(bytes_of(&table), sizeof header, extra_size, at, &found));
            assert_int_equal(found.return_offset, 2 * i);
            assert_int_equal(found.deoptimization_index, i - 1);
            assert_false(
                v8_find_safepoint(bytes_of(&table), sizeof header, extra_size, 2 * i + 1, &found));
            v8_find_safepoint(damaged(&table), sizeof header, extra_size, at, &found);
        }
    }
}

enum { FRAME = 1, BUILTIN_FRAME = 2, BEGIN = 4, VALUE = 5, OPCODES = 7 };
static const char operand_counts[] = "2211311";

static void add_operation(struct buffer *out, uint8_t opcode, const uint64_t operands[3])
{
    buffer_add_char(out, (char)opcode);
    for (int i = 0; i < operand_counts[opcode] - '0'; i++)
        add_number(out, operands[i]);
}

TEST(a_translation_repeats_parts_of_an_earlier_one)
{
    enum { GROUP = 3, FRAMES = 6 };
    static const uint8_t opcodes[GROUP] = {BUILTIN_FRAME, FRAME, VALUE};
    for (int round = 0; round < ROUNDS; round++) {
        AUTO_BUFFER struct buffer bytes = {0};
        struct v8_translated_frame frames[FRAMES];
        const uint64_t repeated = random_below(1 << FRAMES), js_frames = (uint64_t)2 * FRAMES;
        size_t start = 0;
        for (uint64_t later = 0; later < 2; later++) {
            start = bytes.size;
            add_operation(&bytes, BEGIN, (uint64_t[3]){start, 0, 2 * js_frames});
            for (uint64_t i = 0; i < FRAMES; i++)
                if (!later || !(repeated >> i & 1))
                    for (size_t j = 0; j < GROUP; j++)
                        add_operation(&bytes, opcodes[j],
                                      (uint64_t[3]){2 * (500 * later + i), 2 * i});
                else if (random_below(2))
                    add_operation(&bytes, OPCODES - 1, (uint64_t[3]){GROUP});
                else
                    buffer_add_char(&bytes, OPCODES + GROUP);
        }
        assert_int_equal(
            v8_list_translated_frames(bytes_of(&bytes), start, operand_counts, frames, FRAMES),
            FRAMES);
        for (uint64_t i = 0; i < FRAMES; i++) {
            assert_int_equal(frames[i].bytecode_offset, repeated >> i & 1 ? i : 500 + i);
            assert_int_equal(frames[i].literal_index, i);
        }
        assert_int_equal(
            v8_list_translated_frames(bytes_of(&bytes), start, operand_counts, frames, FRAMES - 1),
            0);
        assert_true(v8_list_translated_frames(damaged(&bytes), start, operand_counts, frames,
                                              FRAMES) <= FRAMES);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_source_position_holds_until_the_next),
        cmocka_unit_test(baseline_code_leads_to_its_bytecode_only_with_the_right_sizes),
        cmocka_unit_test(a_safepoint_is_found_by_its_call_or_its_trampoline),
        cmocka_unit_test(a_translation_repeats_parts_of_an_earlier_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
