#pragma once

/* Writes the labelled lines, such as "Date/Time:" and "Note:", that a report begins with. */

#include "libcore/base/buffer.h"

/* Both write nothing for an empty text. header_flush_field() also empties the buffer. */
void header_write_field(struct buffer *out, const char *label, const char *text);
void header_flush_field(struct buffer *out, const char *label, struct buffer *text);
void header_write_date(struct buffer *out, int64_t time_ns);
void header_write_notes(struct buffer *out, const char *lines, size_t limit);
void header_write_notes_json(struct buffer *out, const char *lines);
