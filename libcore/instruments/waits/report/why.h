#pragma once

/* The findings of a wait analysis, in plain words and as JSON. */

#include "libcore/base/buffer.h"
#include "libcore/instruments/waits/wait_analysis.h"

/*
 * Escaped lines: a headline for each finding, and under it, indented, the waits and the evidence.
 */
void why_write_text(struct buffer *out, const struct wait_analysis *analysis);
void why_write_json(struct buffer *out, const struct wait_analysis *analysis);

/* Parts of those, for other reports: a group's frames in up to `limit` lines, and a JSON member. */
void why_write_frames(struct buffer *out, const struct wait_group *group, size_t limit);
void why_write_findings(struct buffer *out, const struct wait_analysis *analysis);
