#pragma once

/* Untrusted text made safe to display, and measured in terminal cells. */

#include "libcore/base/buffer.h"
#include "libcore/base/error.h"

/* For output that is no terminal, where no locale of UTF-8 can be had. A character is then one
 * cell. */
extern bool text_passes_utf8;

/* The length of the UTF-8 character at `text`, or 0 if there is no valid one. */
size_t utf8_decode(const char *text, uint32_t *code_point);
/*
 * Appends Latin-1, UTF-16 or UTF-32, whose units have a `width` of 1, 2 or 4 bytes, as UTF-8.
 * False, with nothing added, if that is no valid text or has a NUL.
 */
bool text_add_units(struct buffer *out, const void *units, size_t count, size_t width);
/* Controls, line separators, and the marks that reorder the text around them. */
bool text_is_control(uint32_t point);

/*
 * Appends `text` with everything that could act on a terminal or break a line written as \n, \t,
 * \r or \xNN, and a backslash doubled. What the locale cannot print is escaped too.
 * Returns the cells that the result takes.
 */
size_t text_escape(struct buffer *out, const char *text);
/* The cells that text_escape() would return. */
size_t text_width(const char *text);

/* Appends one line, as printf formats it, escaped and with a newline. */
#define text_add_line(out, ...)                                                                    \
    ({                                                                                             \
        AUTO_BUFFER struct buffer line_ = {0};                                                     \
        text_escape(out, buffer_format(&line_, __VA_ARGS__));                                      \
        buffer_add_char(out, '\n');                                                                \
    })

enum text_cut { CUT_END, CUT_START };

/* Like text_escape(), in at most `cells`; "..." stands where something was left out. */
size_t text_fit(struct buffer *out, const char *text, size_t cells, enum text_cut cut);

/* Copies what fits and always ends it with a NUL. */
void text_copy(char *out, size_t capacity, const char *text);
/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *text_after(const char *text, const char *prefix);
/* Without the blanks at either end, in place. */
char *text_trim(char *text);
/* Takes a byte order mark off a file, and makes every line end a newline. False if it has NULs. */
bool text_normalize_file(struct buffer *text);
/* How many bytes have to be added, dropped or changed between the first 128 of two texts. */
size_t text_distance(const char *from, const char *to);
/* Describes a mistake in what the user typed, with an arrow at its place. Returns false. */
bool text_fail_at(const char *text, const char *place, const char *fault, struct error *error);
/* What follows the last slash. */
const char *text_base_name(const char *path);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
