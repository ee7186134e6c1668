#pragma once

/* Writes what a process has allocated: as a summary, stacks, a call tree, folded stacks or JSON. */

#include "libcore/instruments/heap/report/rows.h"

struct allocations_report {
    const struct allocations *allocations;
    const char *target; /* for people */
    enum measure measure;
    bool by_count, lists_all;
    struct tree_shape shape;
    size_t width;
};

/* By size, class and caller. */
void allocations_write_summary(struct buffer *out, const struct allocations_report *report);
void allocations_write_stacks(struct buffer *out, const struct allocations_report *report);
void allocations_write_tree(struct buffer *out, const struct allocations_report *report);
void allocations_write_folded(struct buffer *out, const struct allocations_report *report);
void allocations_write_json(struct buffer *out, const struct allocations_report *report);
