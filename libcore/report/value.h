#pragma once

/* A value is one typed cell of a table, and may be absent. This formats and compares values. */

#include "libcore/base/buffer.h"

enum value_kind { VALUE_ABSENT, VALUE_INTEGER, VALUE_REAL, VALUE_FLAG, VALUE_TEXT };

struct value {
    enum value_kind kind;
    union {
        int64_t integer; /* also a flag */
        double real;
        const char *text; /* untrusted, and borrowed from the row */
    };
};

/* What a value means. JSON has the exact number; text is rounded for people. */
enum unit {
    UNIT_TEXT,
    UNIT_ID,       /* a number that sorts upwards */
    UNIT_COUNT,    /* 1234 */
    UNIT_BYTES,    /* 1.2M, in powers of 1024 */
    UNIT_CHANGE,   /* bytes more or fewer, as +1.2M */
    UNIT_DURATION, /* nanoseconds, as 1.23ms */
    UNIT_SECONDS,  /* nanoseconds, as 0.001234 */
    UNIT_CPU_TIME, /* nanoseconds, as 1:02.34 */
    UNIT_TIME,     /* nanoseconds since 1970, as the local time of day */
    UNIT_DATE,     /* the same, as the local date and time */
    UNIT_AGE,      /* nanoseconds, as 3m05s */
    UNIT_PERCENT,  /* 12.3 */
    UNIT_ADDRESS,  /* unsigned, in hexadecimal */
};

static inline struct value value_absent(void)
{
    return (struct value){.kind = VALUE_ABSENT};
}

static inline struct value value_integer(int64_t integer)
{
    return (struct value){.kind = VALUE_INTEGER, .integer = integer};
}

static inline struct value value_unsigned(uint64_t integer)
{
    return value_integer((int64_t)integer);
}

/* The nearest integer that there is. */
static inline struct value value_rounded(double real)
{
    return value_integer((int64_t)(CLAMP(real, -0x1p62, 0x1p62) + (real < 0 ? -0.5 : 0.5)));
}

static inline struct value value_real(double real)
{
    return (struct value){.kind = VALUE_REAL, .real = real};
}

static inline struct value value_flag(bool flag)
{
    return (struct value){.kind = VALUE_FLAG, .integer = flag};
}

/* Absent if `text` is NULL. */
static inline struct value value_text(const char *text)
{
    return (struct value){.kind = text ? VALUE_TEXT : VALUE_ABSENT, .text = text};
}

static inline struct value value_if(bool known, struct value value)
{
    return known ? value : value_absent();
}

/* For a number that is negative when it is unknown. */
static inline struct value value_known(int64_t number)
{
    return value_if(number >= 0, value_integer(number));
}

/* Appends the value for people, "-" if it is absent. Text is not escaped yet. */
void value_format(struct buffer *out, struct value value, enum unit unit);
/* For a register: what looks like an address or like flags is in hexadecimal. */
void value_format_untyped(struct buffer *out, uint64_t number);
/* Orders two values that are present and of one kind. */
int value_compare(struct value a, struct value b, enum unit unit);

/* A number formatted in place, for use as a printf argument: `shown(v, UNIT_BYTES).text`. */
struct shown {
    char text[32];
};
struct shown shown(struct value value, enum unit unit);

static inline struct shown shown_bytes(uint64_t bytes)
{
    return shown(value_unsigned(bytes), UNIT_BYTES);
}
