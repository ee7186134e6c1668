#pragma once

/* Numbers in text, independent of the locale. */

#include "libcore/base/macros.h"

/*
 * Each scan_ function skips blanks, reads one item at *cursor and moves past it. On failure,
 * overflow included, it returns false and leaves the cursor.
 */
bool scan_unsigned(const char **cursor, uint64_t *number);
bool scan_signed(const char **cursor, int64_t *number);
bool scan_hex(const char **cursor, uint64_t *number); /* with or without 0x */
bool scan_char(const char **cursor, char expected);

/* A whole text that is a decimal number from `low` to `high`. */
bool parse_integer(const char *text, int64_t low, int64_t high, int64_t *number);
/* "5", "0.5", "500ms", "2m" (also ns, us, s, h), up to a year. A bare number counts `unit_ns`. */
bool parse_duration(const char *text, int64_t unit_ns, int64_t *duration_ns);
