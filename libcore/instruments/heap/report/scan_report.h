#pragma once

/* Writes the reports of heap and leaks from a scan. */

#include "libcore/instruments/heap/model/leak_groups.h"
#include "libcore/instruments/heap/report/rows.h"
#include "libcore/instruments/heap/scan.h"

enum { HEAP_REPORT_VERSION = 1 };

struct scan_style {
    size_t width;
    bool lists_all, shows_contents;
    const char *addresses; /* a pattern for the blocks that heap is to list, or NULL */
};

/* The beginning of every report. The second leaves the JSON object open. */
void scan_write_header(struct buffer *out, const struct heap_scan *scan);
void scan_begin_json(struct buffer *out, const struct heap_scan *scan);
/* "12M of its 63M of anonymous memory ..." */
void scan_describe_coverage(struct buffer *out, const struct heap_scan *scan);
/* Its address, size and class, escaped. */
void scan_write_block(struct buffer *out, const struct heap_scan *scan, const struct block *block);
/* The same as members, with its caller. */
void scan_write_block_json(struct buffer *out, const struct heap_scan *scan,
                           const struct block *block);

void heap_write_text(struct buffer *out, const struct heap_scan *scan,
                     const struct scan_style *style);
void heap_write_json(struct buffer *out, const struct heap_scan *scan,
                     const struct scan_style *style);

/* The groups of heap's JSON, which is what is compared. Zero is an empty one. */
enum { FINEST_GROUPING = BY_SIZE | BY_CONTENTS | BY_CALLER };
struct heap_baseline {
    struct group_list groups;
    pid_t pid;
    int64_t time_ns;
};

bool heap_baseline_read(struct heap_baseline *baseline, struct buffer *text, struct error *error);
/* Both add the scan's groups to the baseline's. */
void heap_write_changes_text(struct buffer *out, struct heap_baseline *baseline,
                             const struct heap_scan *scan, const struct scan_style *style);
void heap_write_changes_json(struct buffer *out, struct heap_baseline *baseline,
                             const struct heap_scan *scan);

void leaks_write_text(struct buffer *out, const struct heap_scan *scan,
                      const struct leak_groups *groups, const struct scan_style *style);
void leaks_write_json(struct buffer *out, const struct heap_scan *scan,
                      const struct leak_groups *groups, const struct scan_style *style);

/* For a scan whose trace has a block. */
void trace_write_text(struct buffer *out, const struct heap_scan *scan);
void trace_write_json(struct buffer *out, const struct heap_scan *scan);
