#pragma once

/* The labelled lines that a report begins with. */

#include "libcore/base/buffer.h"

/* A line of a header, unless the text is empty. The second empties its text. */
void header_write_field(struct buffer *out, const char *label, const char *text);
void header_flush_field(struct buffer *out, const char *label, struct buffer *text);
void header_write_date(struct buffer *out, int64_t time_ns);
void header_write_notes(struct buffer *out, const char *lines, size_t limit);
/* It uses the lines up. */
void header_write_notes_json(struct buffer *out, char *lines);
