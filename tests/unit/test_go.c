/* The decoder of Go's pc-value tables, its step through frames, and the batched read. */

#include "tests/unit/unit.h"

#include <unistd.h>

#include "libcore/unwind/runtimes/go/go.h"

enum { MAX_RUNS = 40, ROUNDS = 2000 };

struct pc_values {
    struct buffer bytes;
    unsigned instruction_size;
    size_t count;
    int32_t values[MAX_RUNS];
    uint64_t ends[MAX_RUNS];
};

static void make_pc_values(struct pc_values *table)
{
    int32_t value = -1;
    uint64_t end = 0;
    table->bytes.size = 0;
    table->instruction_size = random_below(2) ? 1 : 4;
    table->count = 1 + random_below(MAX_RUNS);
    for (size_t i = 0; i < table->count; i++) {
        const uint64_t length = 1 + random_below(UINT64_C(1) << random_below(16));
        const int32_t change = (int32_t)random_below(UINT64_C(1) << random_below(24)) - 1 - value;
        varint_add(&table->bytes, change < 0 ? (uint64_t)-change * 2 - 1 : (uint64_t)change * 2);
        varint_add(&table->bytes, length);
        table->values[i] = value += change;
        table->ends[i] = end += length * table->instruction_size;
    }
}

TEST(each_instruction_gets_the_value_that_was_encoded)
{
    struct pc_values table = {0};
    for (int round = 0; round < ROUNDS; round++) {
        make_pc_values(&table);
        const struct bytes bytes = bytes_of(table.bytes.data, table.bytes.size);
        const size_t run = random_below(table.count);
        const uint64_t places[] = {run ? table.ends[run - 1] : 0, table.ends[run] - 1};
        uint64_t end;
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            assert_int_equal(go_pc_value(bytes, table.instruction_size, places[i], &end),
                             table.values[run]);
            assert_int_equal(end, table.ends[run]);
        }
        const uint64_t size = table.ends[table.count - 1];
        assert_int_equal(go_pc_value(bytes, table.instruction_size, size, &end), -1);
        assert_int_equal(end, size);
    }
    buffer_free(&table.bytes);
}

TEST(a_damaged_table_gives_a_value_only_for_code_that_it_covers)
{
    struct pc_values table = {0};
    AUTO_BUFFER struct buffer damaged = {0};
    for (int round = 0; round < ROUNDS; round++) {
        make_pc_values(&table);
        mangle(&damaged, table.bytes.data, table.bytes.size);
        AUTO_FREE char *exact = alloc_copy(damaged.data, damaged.size);
        const uint64_t distance = random_below(table.ends[table.count - 1]);
        uint64_t end;
        const int32_t value =
            go_pc_value(bytes_of(exact, damaged.size), table.instruction_size, distance, &end);
        assert_true(value == -1 || end > distance);
    }
    buffer_free(&table.bytes);
}

/* With these three, this program's own file passes for one of Go 1.18, with two functions. */
enum { TEXT = 0x1000, FUNCTION_SIZE = 16, LONG_TABLE_SIZE = 1 << 19 };
enum { SHORT_TABLE = 1, LONG_TABLE = 4, RECORD_WORDS = 11 };

static const struct {
    uint32_t header[4], ftab[6], funcs[2][RECORD_WORDS];
    char names[2], pctab[LONG_TABLE + LONG_TABLE_SIZE + 1];
} pclntab = {.header = {0xfffffff0, 8 << 24 | 1 << 16, 2},
             .ftab = {0, 6 * 4, FUNCTION_SIZE, (6 + RECORD_WORDS) * 4, 2 * FUNCTION_SIZE},
             .funcs = {{0, [4] = SHORT_TABLE}, {FUNCTION_SIZE, [4] = LONG_TABLE}},
             .names = "f",
             .pctab = {[SHORT_TABLE] = 2,
                       FUNCTION_SIZE,
                       [LONG_TABLE... LONG_TABLE + LONG_TABLE_SIZE - 1] = 2}};

__attribute__((section(".go.buildinfo"), used)) static const char build_info[72] = {
    [15] = 2, [33] = 'g', 'o', '1', '.', '1', '8'};

__attribute__((section(".noptrdata"), used)) static uintptr_t moduledata[64] = {
    (uintptr_t)pclntab.header,
    (uintptr_t)pclntab.names,
    1,
    1,
    [10] = (uintptr_t)pclntab.pctab,
    1,
    1,
    [13] = (uintptr_t)pclntab.ftab,
    [16] = (uintptr_t)pclntab.ftab,
    3,
    3,
    [21] = TEXT + 2 * FUNCTION_SIZE,
    TEXT};

TEST(tables_of_a_crafted_length_are_given_up_while_others_are_still_read)
{
    struct image *image = image_open_path("/proc/self/exe");
    struct go_table *table = image_go_table(image);
    struct source_line lines[MAX_INLINED];
    assert_non_null(table);
    const uint64_t first = go_table_module(table)->text.start;
    size_t count = 0;
    while (count < ROUNDS && go_table_find_lines(table, first + FUNCTION_SIZE, lines))
        count++;
    assert_in_range(count, 100, ROUNDS - 1);
    assert_int_equal(go_table_find_lines(table, first, lines), 1);
    assert_string_equal(lines[0].function, "f");
    image_close(image);
}

/* The stepping is the same code on either CPU, so this one's can be tested on the other. */
TEST(frames_of_aarch64_are_left_through_a_leaf_and_an_injected_call)
{
    enum { STACK = 0x1000, LEAF = 0x500, CALLER = 0x600, OUTER = 0x700 };
    static const struct abi abi = {.word_size = 8, .sp = 31, .fp = 29, .pc = 32, .link = 30};
    /* asyncPreempt's frame, the link register that the handler saved, and then the caller's. */
    const uint64_t words[] = {0, LEAF, 0, 0, 0, CALLER, STACK + 88, OUTER, 0, 0, 0, 0, 0};
    const struct {
        struct go_site site;
        uint64_t pc, sp;
        bool after_call;
    } steps[] = {{{.frame_size = 32, .role = ROLE_INJECTED}, LEAF, STACK + 48, false},
                 {{.frame_size = 0}, CALLER, STACK + 48, true},
                 {{.frame_size = 48}, OUTER, STACK + 96, true}};
    struct memory_copy copy = {STACK - 8, (const char *)words, sizeof words};
    const struct memory memory = memory_of_copy(&copy);
    struct unwind_cursor cursor = {.memory = &memory, .registers.abi = &abi};
    registers_set(&cursor.registers, abi.sp, STACK);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        assert_int_equal(go_step_on_stack(&cursor, &steps[i].site), STEP_TAKEN);
        assert_int_equal(cursor.registers.values[abi.pc], steps[i].pc);
        assert_int_equal(cursor.registers.values[abi.sp], steps[i].sp);
        assert_int_equal(cursor.after_call, steps[i].after_call);
    }
    assert_int_equal(cursor.registers.values[abi.fp], STACK + 88);
    assert_int_equal(go_step_on_stack(&cursor, &(struct go_site){0}), STEP_FAILED);
}

TEST(a_batch_gives_each_range_its_own_bytes)
{
    enum { SIZE = 1 << 18, MOST = 200, LONGEST = 3000 };
    static char region[SIZE + LONGEST], copies[MOST][LONGEST];
    struct runtime_memory memory = {.tid = getpid()};
    struct runtime_batch batch = {0};
    struct read_request requests[MOST];
    for (size_t i = 0; i < sizeof region; i++)
        region[i] = (char)random_below(256);
    for (int round = 0; round < 200; round++) {
        const size_t count = random_below(MOST), spread = SIZE >> random_below(8);
        size_t places[MOST];
        for (size_t i = 0; i < count; i++) {
            places[i] = random_below(10) ? random_below(spread) : SIZE_MAX;
            requests[i] = (struct read_request){.address = places[i] == SIZE_MAX
                                                               ? random_below(100) - 50
                                                               : (uintptr_t)&region[places[i]],
                                                .out = copies[i],
                                                .size = 1 + random_below(LONGEST)};
        }
        runtime_batch_read(&batch, &memory, requests, count);
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(requests[i].is_done, places[i] != SIZE_MAX);
            if (requests[i].is_done)
                assert_memory_equal(copies[i], &region[places[i]], requests[i].size);
        }
    }
    runtime_batch_free(&batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_instruction_gets_the_value_that_was_encoded),
        cmocka_unit_test(a_damaged_table_gives_a_value_only_for_code_that_it_covers),
        cmocka_unit_test(tables_of_a_crafted_length_are_given_up_while_others_are_still_read),
        cmocka_unit_test(frames_of_aarch64_are_left_through_a_leaf_and_an_injected_call),
        cmocka_unit_test(a_batch_gives_each_range_its_own_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
