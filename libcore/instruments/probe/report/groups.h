#pragma once

/* Writes the table of probe --by and --value. Its rows are struct group. */

#include "libcore/instruments/probe/model/groups.h"
#include "libcore/report/table.h"

/* Its columns depend on the keys. It must not move once it has been initialised. */
struct group_table {
    const struct grouping *grouping;
    struct column columns[MAX_KEYS + 5];
    struct schema schema;
    struct sort_key order;
};

void group_table_init(struct group_table *table, const struct grouping *grouping);
void group_table_fill(const struct group_table *groups, struct table *table);

/* Its row under the titles, and then its histogram and its stack, where it has them. */
void group_write_alone(struct buffer *out, const struct group_table *groups,
                       const struct group *group);

/* What a report may lack or have wrong, and why. It owns the texts. */
typedef VEC(char *) warning_list;

/* These write a "Doubt:" line for each warning, and the JSON array "doubts". */
void warnings_write_text(struct buffer *out, const warning_list *warnings);
void warnings_write_json(struct buffer *out, const warning_list *warnings);

struct group_report {
    const struct group_table *table;
    const struct probe_set *set;
    uint64_t lost;
    int64_t elapsed_ns;
    size_t rows, width; /* `rows` is 0 for all */
    const warning_list *warnings;
};

void group_report_write_text(struct buffer *out, const struct group_report *report);
void group_report_write_json(struct buffer *out, const struct group_report *report);

/* The array "left_out". */
void omissions_write_json(struct buffer *out, const struct probe_set *set);
