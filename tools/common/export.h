#pragma once

/* The formats in which a profile is written. */

#include "libcore/instruments/sampler/report/sample_report.h"
#include "libcore/profile/report/report.h"
#include "tools/common/options.h"

/* The numbers are positions in FORMAT_NAMES. */
enum format {
    FORMAT_TEXT = 0,
    FORMAT_JSON = 1,
    FORMAT_FOLDED = 2,
    FORMAT_SPEEDSCOPE = 3,
    FORMAT_SVG = 4,
    FORMAT_PPROF = 5,
    FORMATS
};

#define SAMPLE_FORMAT_NAMES "text json folded speedscope svg"
#define FORMAT_NAMES SAMPLE_FORMAT_NAMES " pprof"

/* Whether it is for another program to read, and has only stacks and weights. */
static inline bool format_is_export(enum format format)
{
    return format != FORMAT_TEXT && format != FORMAT_JSON;
}

option_parser option_format; /* an enum format; JSON for a flag */

/* In any format but pprof. */
void export_write_sampled(struct buffer *out, const struct sample_report *report,
                          enum format format);
/* In a format for which format_is_export() holds. */
void export_write(struct buffer *out, const struct prof_report *report, enum format format,
                  const struct tree_shape *shape, bool has_long_names);
