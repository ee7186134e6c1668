#pragma once

/* Writes prof's reports: the header, trees, timeline, annotation, comparison and pprof export. */

#include "libcore/profile/annotation.h"
#include "libcore/profile/comparison.h"
#include "libcore/profile/report/costs.h"
#include "libcore/profile/timeline.h"
#include "libcore/report/table.h"

struct prof_report {
    const struct sample_log *log;
    struct profile_source source;
    double prune_percent;
    size_t width;
    bool is_json;
};

/* Lines of the header, not escaped: what was sampled, how much, and which filters apply. */
void prof_describe_targets(struct buffer *out, const struct sample_log *log);
void prof_describe_samples(struct buffer *out, const struct prof_report *report);
void prof_describe_filters(struct buffer *out, const struct prof_report *report);
/* Adds a line, not escaped, for each warning about the recording. */
void prof_list_notes(struct buffer *out, const struct sample_log *log);
/* The percentage of the due ticks that were taken. The times shown are short by the rest. */
double prof_reached_percent(const struct sample_log *log);
enum { ENOUGH_TICKS_PERCENT = 95 };

/* In JSON it leaves the object open. `notes` are more lines, or NULL. */
void prof_write_header(struct buffer *out, const struct prof_report *report, const char *notes);

/* What a tree shows, and so how it is sorted and folded. */
enum arrangement { ARRANGED_BY_LEVELS, ARRANGED_TOP_DOWN, ARRANGED_BOTTOM_UP, ARRANGED_AROUND };

extern const struct schema cost_node_schema;
/* Not escaped, and valid until the next call. */
const char *cost_node_label(const void *node);
void cost_tree_fill(struct table *table, const struct call_tree *tree,
                    enum arrangement arrangement);
struct column_list cost_tree_columns(const struct sampling_setup *setup,
                                     enum arrangement arrangement);
void cost_tree_order(struct sort_key *two_keys, enum arrangement arrangement);
void cost_tree_write(struct buffer *out, const struct prof_report *report,
                     const struct call_tree *tree, enum arrangement arrangement);

extern const struct schema track_schema;
const char *track_label(const void *track);
void timeline_write(struct buffer *out, const struct prof_report *report,
                    const struct timeline *timeline);

extern const struct schema instruction_schema, line_schema;
void annotation_fill_instructions(struct table *table, const struct annotation *annotation);
void annotation_fill_lines(struct table *table, const struct annotation *annotation);
/* The function's name, module and costs. Not escaped. */
void annotation_describe(struct buffer *out, const struct annotation *annotation);
/* Adds a line of advice for each bit of `hints`. */
void hints_describe(struct buffer *out, unsigned hints);
/* After a header. In JSON, as members of the object that is open. */
void annotation_write(struct buffer *out, const struct prof_report *report,
                      const struct annotation *annotation);
/* Writes only the hints, as lines of text or as items of the array that is open. */
void annotation_write_hints(struct buffer *out, const struct annotation *annotation, bool is_json);

/* `limit` is the percentage of --fail-above, or negative. */
void comparison_write(struct buffer *out, const struct comparison *comparison, double limit,
                      size_t width, bool is_json);

/* Writes pprof's protocol buffer, without the gzip around it. */
void prof_write_pprof(struct buffer *out, const struct prof_report *report);
