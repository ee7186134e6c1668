#pragma once

/* Writes a finished profile in each of sample's formats. prof's exports use them too. */

#include "libcore/base/buffer.h"
#include "libcore/instruments/waits/public.h"
#include "libcore/profile/call_tree.h"

/* What fits into a comment of an issue tracker. */
enum { MAX_REPORT_SIZE = 65000 };

struct sample_report {
    const struct profile *profile;
    struct namer namer;
    struct process_label process;
    const char *source;
    const char *notices; /* a line each */
    int64_t interval_ns; /* 0 if the weights are not times */
    bool target_exited;
    const struct wait_analysis *analysis; /* or NULL */

    struct tree_shape shape;
    bool is_full; /* nothing is merged or pruned unasked */
    bool has_long_names;
    const char *title; /* for a picture or a viewer, in place of the process; may be NULL */
    const char *unit;  /* what the weights count, if not samples */
};

/* In the layout of macOS sample, which flame graph tools read. */
void sample_write_text(struct buffer *out, const struct sample_report *report);
void sample_write_folded(struct buffer *out, const struct sample_report *report);
void sample_write_json(struct buffer *out, const struct sample_report *report);
void sample_write_speedscope(struct buffer *out, const struct sample_report *report);
void sample_write_svg(struct buffer *out, const struct sample_report *report);

/* These two are parts of the text. `cuts` says what was done to make it fit. */
void sample_write_header(struct buffer *out, const struct sample_report *report, const char *cuts);
void sample_write_findings(struct buffer *out, const struct sample_report *report);
