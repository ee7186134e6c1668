#pragma once

/* Writes the tables of prof list and prof stat: the counters that exist, and what they counted. */

#include "libcore/base/buffer.h"
#include "libcore/record/counter.h"

/* `readings` is indexed like the table of counters. Entries without a counter are left out. */
void counters_write_list(struct buffer *out, const struct counter_reading *readings, size_t width,
                         bool is_json);
void counters_write_readings(struct buffer *out, const struct counter_reading *readings,
                             const char *targets, size_t width, bool is_json);
