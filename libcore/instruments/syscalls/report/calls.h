#pragma once

/* The statistics of system calls: rows of struct call_row and of struct thread_row. */

#include "libcore/instruments/syscalls/model/call_stats.h"
#include "libcore/report/table.h"

extern const struct schema call_schema, thread_call_schema;

/* How the tables are shown. */
struct calls_style {
    struct sort_key order;
    bool hides_idle; /* no idle threads, and none of the calls in which threads idle */
};

/* The busiest first. */
struct sort_key calls_default_order(void);

/* Each replaces the table's rows with ones that borrow from the statistics. */
void calls_fill(struct table *table, const struct call_stats *stats, bool hides_idle);
void thread_calls_fill(struct table *table, const struct call_stats *stats, bool hides_idle);

/* The lines of the header, each a list with commas. */
void calls_describe(struct buffer *out, const struct call_stats *stats, uint64_t lost,
                    bool hides_idle);

struct calls_report {
    const struct call_stats *stats;
    struct calls_style style;
    uint64_t lost;
    bool final;
    bool recent_only; /* only the calls that were made in the last interval, and no threads */
};

void calls_write_text(struct buffer *out, const struct calls_report *report, size_t width);
void calls_write_json(struct buffer *out, const struct calls_report *report);

/* One call's errors, and its latency as a histogram, in lines of text. */
void call_write_details(struct buffer *out, const struct call_row *row);
