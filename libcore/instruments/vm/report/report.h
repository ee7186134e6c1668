#pragma once

/* vmmap's reports. */

#include "libcore/instruments/vm/region_scan.h"
#include "libcore/instruments/vm/report/rows.h"

/* It goes up only when a saved report would be misread. One without it is of version 1. */
enum { REGION_REPORT_VERSION = 1 };

struct region_style {
    bool summary_only, interleaved, by_size;
    bool in_pages, keeps_apart; /* in text only */
    size_t width;
};

struct sort_key region_style_order(const struct region_style *style, const struct schema *schema);

/* If the scan has no regions, these write only its totals. The first changes the scan. */
void regions_write_text(struct buffer *out, struct region_scan *scan,
                        const struct region_style *style);
void regions_write_json(struct buffer *out, const struct region_scan *scan,
                        const struct region_style *style);

/* What a region scan is compared with. Zero is an empty one. */
struct region_baseline {
    struct region_map map;
    int64_t time_ns;
    pid_t pid;
};

/* From what regions_write_json() wrote. */
bool region_baseline_read(struct region_baseline *baseline, struct buffer *text,
                          struct error *error);
/* Takes over the region scan's regions. */
void region_baseline_renew(struct region_baseline *baseline, struct region_scan *scan);

struct region_comparison {
    const struct region_baseline *before;
    const struct region_scan *after;
    change_list changes;
};

void changes_write_text(struct buffer *out, const struct region_comparison *comparison,
                        const struct region_style *style);
void changes_write_json(struct buffer *out, const struct region_comparison *comparison);
