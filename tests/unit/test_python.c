/* The decoders of CPython's line tables and exception tables, against encoders of each format. */

#include "libcore/unwind/runtimes/python/code_tables.h"
#include "tests/unit/unit.h"

enum { ROUNDS = 200, MAX_RUNS = 12, FIRST_LINE = 5000, CODE_UNIT = 2 };

/* Neighbours have different lines. */
struct runs {
    struct python_line items[MAX_RUNS];
    size_t count;
};

static struct runs random_runs(enum python_line_format format)
{
    struct runs runs = {.count = 1 + random_below(MAX_RUNS)};
    struct python_line last = {.number = UINT32_MAX};
    for (size_t i = 0; i < runs.count; last = runs.items[i++]) {
        const uint64_t spread = random_below(2) ? 3 : 900;
        unsigned number = FIRST_LINE + (unsigned)random_below(spread);
        number += number == last.number;
        if (format != PYTHON_LNOTAB && last.number && random_below(5) == 0)
            number = 0;
        runs.items[i] =
            (struct python_line){.number = number,
                                 .start = last.end,
                                 .end = last.end + (1 + random_below(spread)) * CODE_UNIT};
    }
    return runs;
}

static void add_pair(struct buffer *table, uint64_t size, int64_t change)
{
    buffer_add_char(table, (char)size);
    buffer_add_char(table, (char)change);
}

/* `size` is that of the run before. */
static void add_lnotab_run(struct buffer *table, uint64_t size, int64_t change)
{
    for (; size > UINT8_MAX; size -= UINT8_MAX)
        add_pair(table, UINT8_MAX, 0);
    do {
        const int64_t part = CLAMP(change, INT8_MIN, INT8_MAX);
        add_pair(table, size, part);
        change -= part;
        size = 0;
    } while (change);
}

static void add_line_run(struct buffer *table, uint64_t size, int64_t change, bool has_line)
{
    for (int64_t part; (part = CLAMP(change, -INT8_MAX, INT8_MAX)) != change; change -= part)
        add_pair(table, 0, part);
    for (uint64_t part; (part = MIN(size, UINT64_C(254))); size -= part, change = 0)
        add_pair(table, part, has_line ? change : INT8_MIN);
}

static void add_location_run(struct buffer *table, uint64_t size, int64_t change, bool has_line)
{
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LOCATION = 15 };
    for (uint64_t units; (units = MIN(size / CODE_UNIT, UINT64_C(8)));
         size -= units * CODE_UNIT, change = 0) {
        const uint64_t form = !has_line                    ? NO_LOCATION
                              : !change && random_below(2) ? random_below(ONE_LINE)
                              : change >= 0 && change < 3  ? ONE_LINE + (uint64_t)change
                                                           : NO_COLUMNS + random_below(2);
        buffer_add_char(table, (char)(0x80 | form << 3 | (units - 1)));
        uint64_t number = (uint64_t)(change < 0 ? -change * 2 + 1 : change * 2);
        for (bool goes_on = form == NO_COLUMNS || form == LONG_FORM; goes_on; number >>= 6) {
            goes_on = number >> 6;
            buffer_add_char(table, (char)(number % 64 | (goes_on ? 0x40 : 0)));
        }
        const int columns = form < ONE_LINE ? 1 : form < NO_COLUMNS ? 2 : form == LONG_FORM ? 3 : 0;
        for (int i = 0; i < columns; i++)
            buffer_add_char(table, (char)random_below(64));
    }
}

static void encode(enum python_line_format format, const struct runs *runs, struct buffer *table)
{
    int64_t line = FIRST_LINE;
    for (const struct python_line *run = runs->items; run < runs->items + runs->count; run++) {
        const int64_t change = run->number ? run->number - line : 0;
        line += change;
        if (format == PYTHON_LNOTAB)
            add_lnotab_run(table, run->start ? run->start - run[-1].start : 0, change);
        else
            (format == PYTHON_LINE_TABLE ? add_line_run : add_location_run)(
                table, run->end - run->start, change, run->number);
    }
}

TEST(each_instruction_has_the_line_and_the_extent_of_its_run)
{
    for (int round = 0; round < 3 * ROUNDS; round++) {
        const enum python_line_format format = (enum python_line_format)(round % 3);
        const struct runs runs = random_runs(format);
        const uint64_t end = runs.items[runs.count - 1].end;
        AUTO_BUFFER struct buffer table = {0};
        encode(format, &runs, &table);
        const struct bytes bytes = bytes_of(table.data, table.size);
        for (const struct python_line *run = runs.items; run < runs.items + runs.count; run++) {
            const uint64_t offsets[] = {run->start, run->end - 1,
                                        run->start + random_below(run->end - run->start)};
            for (size_t i = 0; i < COUNT_OF(offsets); i++) {
                const struct python_line line =
                    python_find_line(format, bytes, FIRST_LINE, offsets[i]);
                assert_int_equal(line.number, run->number);
                assert_int_equal(line.start, run->start);
                assert_int_equal(MIN(line.end, end), run->end);
            }
        }
        if (format != PYTHON_LNOTAB)
            assert_int_equal(python_find_line(format, bytes, FIRST_LINE, end).end, 0);
    }
}

TEST(a_damaged_table_gives_a_run_around_the_offset_or_none)
{
    for (int round = 0; round < 30 * ROUNDS; round++) {
        const enum python_line_format format = (enum python_line_format)(round % 3);
        const struct runs runs = random_runs(format);
        const uint64_t offset = random_below(runs.items[runs.count - 1].end);
        AUTO_BUFFER struct buffer table = {0}, damaged = {0};
        encode(format, &runs, &table);
        mangle(&damaged, table.data, table.size);
        const struct python_line line =
            python_find_line(format, bytes_of(damaged.data, damaged.size), FIRST_LINE, offset);
        assert_true(line.end ? line.start <= offset && offset < line.end : !line.number);
    }
}

static void add_handler_number(struct buffer *table, uint64_t number, int mark)
{
    for (int shift = 18; shift >= 0; shift -= 6) {
        if (number >> shift || !shift) {
            buffer_add_char(table, (char)((int)(number >> shift & 63) | (shift ? 0x40 : 0) | mark));
            mark = 0;
        }
    }
}

/* Each run stands for a handler, and its line for the depth; one without a line for a gap. */
TEST(each_instruction_has_the_depth_of_its_handler)
{
    for (int round = 0; round < ROUNDS; round++) {
        const struct runs runs = random_runs(PYTHON_LINE_TABLE);
        AUTO_BUFFER struct buffer table = {0};
        for (const struct python_line *run = runs.items; run < runs.items + runs.count; run++) {
            if (!run->number)
                continue;
            add_handler_number(&table, run->start / CODE_UNIT, 0x80);
            add_handler_number(&table, (run->end - run->start) / CODE_UNIT, 0);
            add_handler_number(&table, random_below(100000), 0);
            add_handler_number(&table, run->number * UINT64_C(2) + random_below(2), 0);
        }
        const struct bytes bytes = bytes_of(table.data, table.size);
        for (const struct python_line *run = runs.items; run < runs.items + runs.count; run++) {
            assert_int_equal(python_handler_depth(bytes, run->start), run->number);
            assert_int_equal(python_handler_depth(bytes, run->end - CODE_UNIT), run->number);
        }
        const struct python_line *last = &runs.items[runs.count - 1];
        assert_int_equal(python_handler_depth(bytes, last->end), 0);
        if (table.size)
            assert_int_equal(
                python_handler_depth(bytes_of(table.data, table.size - 1), last->start), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_instruction_has_the_line_and_the_extent_of_its_run),
        cmocka_unit_test(a_damaged_table_gives_a_run_around_the_offset_or_none),
        cmocka_unit_test(each_instruction_has_the_depth_of_its_handler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
