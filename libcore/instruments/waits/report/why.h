#pragma once

/* The findings of an inquiry, in plain words and as JSON. */

#include "libcore/base/buffer.h"
#include "libcore/instruments/waits/inquiry.h"

/*
 * Escaped lines: a headline for each finding, and under it, indented, the waits and the evidence.
 */
void why_write_text(struct buffer *out, const struct inquiry *inquiry);
void why_write_json(struct buffer *out, const struct inquiry *inquiry);
