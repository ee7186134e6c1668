#include "libcore/unwind/runtimes/python/code_tables.h"

enum { CODE_UNIT = 2, STARTS_ENTRY = 0x80, CONTINUES = 0x40, DIGIT_BITS = 6, DIGIT_MASK = 0x3f };

struct entry {
    uint64_t size; /* of its bytecode */
    int64_t line_change;
    bool has_line;
};

static uint8_t take_byte(struct bytes *table)
{
    const char *byte = bytes_take(table, 1);
    return byte ? (uint8_t)*byte : 0;
}

static bool is_at_end(const struct bytes *table)
{
    return table->next == table->end;
}

/* Its change takes effect after its bytecode, and the last line has all the rest. */
static struct entry take_lnotab_entry(struct bytes *table, int8_t *pending_change)
{
    const bool is_last = is_at_end(table);
    const struct entry entry = {.size = is_last ? UINT32_MAX : take_byte(table),
                                .line_change = *pending_change,
                                .has_line = true};
    *pending_change = (int8_t)(is_last ? 0 : take_byte(table));
    return entry;
}

static struct entry take_line_entry(struct bytes *table)
{
    const uint8_t size = take_byte(table);
    const int8_t change = (int8_t)take_byte(table);
    return (struct entry){.size = size,
                          .line_change = change == INT8_MIN ? 0 : change,
                          .has_line = change != INT8_MIN};
}

/* The lowest digit comes first, and the lowest bit is the sign. */
static int64_t take_line_change(struct bytes *table)
{
    uint64_t number = 0;
    uint8_t byte = CONTINUES;
    for (unsigned shift = 0; byte & CONTINUES && shift < 32; shift += DIGIT_BITS) {
        byte = take_byte(table);
        number |= (uint64_t)(byte & DIGIT_MASK) << shift;
    }
    return number & 1 ? -(int64_t)(number >> 1) : (int64_t)(number >> 1);
}

static struct entry take_location_entry(struct bytes *table)
{
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LOCATION = 15 };
    const uint8_t first = take_byte(table);
    const int form = first >> 3 & 0xf;
    struct entry entry = {.size = (uint64_t)((first & 7) + 1) * CODE_UNIT,
                          .has_line = form != NO_LOCATION};
    if (form == NO_COLUMNS || form == LONG_FORM)
        entry.line_change = take_line_change(table);
    else if (form > ONE_LINE && form < NO_COLUMNS)
        entry.line_change = form - ONE_LINE;
    while (!is_at_end(table) && !(*table->next & STARTS_ENTRY))
        table->next++;
    return entry;
}

struct python_line python_find_line(enum python_line_format format, struct bytes table,
                                    int32_t first_line, uint64_t offset)
{
    struct python_line found = {0};
    int64_t line = first_line;
    int8_t pending_change = 0;
    while (format == PYTHON_LNOTAB ? found.end < UINT32_MAX : !is_at_end(&table)) {
        const struct entry entry = format == PYTHON_LNOTAB
                                       ? take_lnotab_entry(&table, &pending_change)
                                   : format == PYTHON_LINE_TABLE ? take_line_entry(&table)
                                                                 : take_location_entry(&table);
        if (table.damaged)
            break;
        line += entry.line_change;
        const unsigned number =
            entry.has_line && line > 0 && line <= INT32_MAX ? (unsigned)line : 0;
        if (entry.size && number != found.number) {
            if (found.end > offset)
                break;
            found = (struct python_line){.number = number, .start = found.end, .end = found.end};
        }
        found.end += entry.size;
    }
    return found.end > offset ? found : (struct python_line){0};
}

/* Here the highest digit comes first. */
static uint32_t take_handler_number(struct bytes *table)
{
    uint32_t number = 0;
    for (uint8_t byte = CONTINUES; byte & CONTINUES;) {
        byte = take_byte(table);
        number = number << DIGIT_BITS | (byte & DIGIT_MASK);
    }
    return number;
}

uint32_t python_handler_depth(struct bytes exception_table, uint64_t offset)
{
    while (!is_at_end(&exception_table)) {
        const uint64_t start = take_handler_number(&exception_table);
        const uint64_t size = take_handler_number(&exception_table);
        take_handler_number(&exception_table); /* where the handler is */
        const uint32_t depth = take_handler_number(&exception_table) >> 1;
        if (!exception_table.damaged && offset / CODE_UNIT - start < size)
            return depth;
    }
    return 0;
}
