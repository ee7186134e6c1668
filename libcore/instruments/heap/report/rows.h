#pragma once

/* Declares the columns of the heap tools, and writes groups of blocks as tables and JSON. */

#include "libcore/instruments/heap/model/groups.h"
#include "libcore/report/table.h"

extern const struct schema group_schema, arena_schema, block_schema, allocation_node_schema;

struct block_row {
    struct block block;
    const char *contents, *caller; /* each may be NULL */
};

/* The columns that apply to groups of this sort. Only allocations have a peak and a total. */
struct column_list group_columns(unsigned by, bool has_history, bool is_json);
struct sort_key group_order(enum measure measure, bool by_count);
void groups_fill(struct table *table, const struct group_list *groups);

/* A blank line and a table of at most `limit` rows, with a line that counts the rest. */
void listing_write_first(struct buffer *out, const struct column_list *columns,
                         struct listing listing, size_t limit, size_t width);
void groups_write_text(struct buffer *out, const struct group_list *groups, struct sort_key order,
                       size_t limit, size_t width);
/* With each one's stack, if `stacks` is not NULL. */
void groups_write_json(struct buffer *out, const char *key, const struct group_list *groups,
                       struct sort_key order, const struct stack_list *stacks);

/* "3 blocks, 1200 bytes" */
void amount_describe(struct buffer *out, struct alloc_log_amount amount);
/* As two members, whose names begin with `prefix`. */
void amount_write_json(struct buffer *out, const char *prefix, struct alloc_log_amount amount);
