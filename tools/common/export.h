#pragma once

/* The formats in which a profile is written. */

#include "libcore/instruments/sampler/report/sample_report.h"
#include "libcore/profile/report/report.h"
#include "tools/common/options.h"

enum format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_FOLDED,
    FORMAT_SPEEDSCOPE,
    FORMAT_SVG,
    FORMAT_PPROF,
    FORMATS
};

#define SAMPLE_FORMAT_NAMES "text json folded speedscope svg"
#define FORMAT_NAMES SAMPLE_FORMAT_NAMES " pprof"

option_parser option_format; /* an enum format; JSON for a flag */

/* In any but pprof. */
void export_write_sampled(struct buffer *out, const struct sample_report *report,
                          enum format format);
/* In one of those after JSON. */
void export_write(struct buffer *out, const struct prof_report *report, enum format format,
                  const struct tree_shape *shape, bool has_long_names);
