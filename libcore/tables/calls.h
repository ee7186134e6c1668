#pragma once

/* The statistics of system calls: rows of struct call_row and of struct thread_row. */

#include "libcore/model/call_stats.h"
#include "libcore/report/table.h"

extern const struct schema call_schema, thread_call_schema;

/* Each replaces the table's rows with ones that borrow from the statistics. */
void calls_fill(struct table *table, const struct call_stats *stats);
void thread_calls_fill(struct table *table, const struct call_stats *stats);

/* The busiest first. */
struct sort_key calls_default_order(void);

/* One line of totals, without its newline. */
void calls_describe(struct buffer *out, const struct call_stats *stats, uint64_t lost);

struct calls_report {
    const struct call_stats *stats;
    struct sort_key order;
    int64_t elapsed_ns;
    uint64_t lost;
    bool final;
};

void calls_write_text(struct buffer *out, const struct calls_report *report, size_t width);
void calls_write_json(struct buffer *out, const struct calls_report *report);
