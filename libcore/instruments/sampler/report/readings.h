#pragma once

/* Counters: what there is, and what they have counted. */

#include "libcore/base/buffer.h"
#include "libcore/record/counter.h"

/* By the place of their counters in the table. Those without one are left out. */
void counters_write_list(struct buffer *out, const struct counter_reading *readings, size_t width,
                         bool is_json);
void counters_write_readings(struct buffer *out, const struct counter_reading *readings,
                             const char *targets, size_t width, bool is_json);
