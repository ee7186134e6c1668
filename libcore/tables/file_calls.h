#pragma once

/* Rows of struct file_call. */

#include "libcore/model/file_call.h"
#include "libcore/report/column.h"

extern const struct schema file_call_schema;

/* A row that stands for calls that were lost. It borrows `text`. */
struct file_call file_call_gap(uint64_t lost, int64_t time_ns, struct buffer *text);
