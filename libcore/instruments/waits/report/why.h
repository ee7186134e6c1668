#pragma once

/* The findings of a wait analysis, in plain words and as JSON. */

#include "libcore/base/buffer.h"
#include "libcore/instruments/waits/wait_analysis.h"

/*
 * Escaped lines: a headline for each finding, and under it, indented, the waits and the evidence.
 */
void why_write_text(struct buffer *out, const struct wait_analysis *analysis);
void why_write_json(struct buffer *out, const struct wait_analysis *analysis);
