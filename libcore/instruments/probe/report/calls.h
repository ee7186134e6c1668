#pragma once

/* Writes the report of probe --calls. Its rows are struct graph_totals. */

#include "libcore/instruments/probe/model/call_counts.h"
#include "libcore/instruments/probe/model/probe.h"
#include "libcore/instruments/probe/report/groups.h"

struct call_report {
    const struct call_counts *counts;
    const struct call_summary *summary;
    const struct probe_set *set; /* for what it left out */
    const char *targets, *source;
    struct sort_key order;
    size_t rows, width; /* `rows` is 0 for all */
    const warning_list *warnings;
};

extern const struct schema graph_totals_schema;

/* Each function, with the edges to its callees under it. */
void call_report_fill(struct table *table, const struct call_summary *summary);

/* One line each, not escaped. */
void call_report_describe(struct buffer *out, const struct call_report *report);
void call_report_describe_cost(struct buffer *out, const struct call_report *report);

void call_report_write_text(struct buffer *out, const struct call_report *report);
void call_report_write_json(struct buffer *out, const struct call_report *report);
