#include "libcore/base/parse.h"

#include <string.h>

#include "libcore/base/clock.h"

#define YEAR_NS (SECOND_NS * 3600 * 24 * 365)

static const char *skip_blanks(const char *text)
{
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}

static unsigned digit_value(char c)
{
    /* One more than each value. A branch between digits and letters would be mispredicted. */
    static const uint8_t values[UINT8_MAX + 1] = {
        ['0'] = 1, 2,  3,  4,  5,  6,          7,  8,  9,  10, ['A'] = 11,
        12,        13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16};
    return values[(uint8_t)c] - 1U;
}

static inline bool scan_digits(const char **cursor, const char *start, unsigned base,
                               uint64_t *number)
{
    uint64_t value = 0;
    const char *end = start;
    for (unsigned digit; (digit = digit_value(*end)) < base; end++)
        if (__builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return false;
    if (end == start)
        return false;
    *cursor = end;
    *number = value;
    return true;
}

bool scan_unsigned(const char **cursor, uint64_t *number)
{
    return scan_digits(cursor, skip_blanks(*cursor), 10, number);
}

bool scan_signed(const char **cursor, int64_t *number)
{
    const char *end = skip_blanks(*cursor);
    const bool negative = *end == '-';
    uint64_t magnitude;
    if (!scan_digits(&end, end + negative, 10, &magnitude) || magnitude > INT64_MAX)
        return false;
    *cursor = end;
    *number = negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return true;
}

bool scan_hex(const char **cursor, uint64_t *number)
{
    const char *start = skip_blanks(*cursor);
    return scan_digits(cursor, start[0] == '0' && start[1] == 'x' ? start + 2 : start, 16, number);
}

bool scan_char(const char **cursor, char expected)
{
    const char *start = skip_blanks(*cursor);
    if (*start != expected)
        return false;
    *cursor = start + 1;
    return true;
}

bool parse_integer(const char *text, int64_t low, int64_t high, int64_t *number)
{
    return scan_signed(&text, number) && !*skip_blanks(text) && *number >= low && *number <= high;
}

static int64_t unit_named(const char *suffix, int64_t bare_ns)
{
    static const struct {
        const char *suffix;
        int64_t ns;
    } units[] = {
        {"ns", 1},        {"us", MICROSECOND_NS}, {"ms", MILLISECOND_NS},
        {"s", SECOND_NS}, {"m", 60 * SECOND_NS},  {"h", 3600 * SECOND_NS},
    };
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strcmp(suffix, units[i].suffix) == 0)
            return units[i].ns;
    return *suffix ? 0 : bare_ns;
}

bool parse_duration(const char *text, int64_t unit_ns, int64_t *duration_ns)
{
    static const char digits[] = "0123456789";
    text = skip_blanks(text);
    const size_t whole_length = strspn(text, digits);
    const char *fraction = text + whole_length + (text[whole_length] == '.');
    const size_t fraction_length = strspn(fraction, digits);
    unit_ns = unit_named(fraction + fraction_length, unit_ns);
    if (unit_ns == 0 || whole_length + fraction_length == 0)
        return false;

    uint64_t whole = 0;
    if (whole_length && (!scan_unsigned(&text, &whole) || whole > (uint64_t)(YEAR_NS / unit_ns)))
        return false;
    *duration_ns = (int64_t)whole * unit_ns;
    for (size_t i = 0; i < fraction_length; i++) {
        unit_ns /= 10;
        *duration_ns += (fraction[i] - '0') * unit_ns;
    }
    return true;
}
