#pragma once

/* The columns of the heap tools. */

#include "libcore/instruments/heap/model/groups.h"
#include "libcore/report/table.h"

extern const struct schema group_schema, arena_schema, block_schema, allocation_node_schema;

struct block_row {
    struct block block;
    const char *contents, *caller; /* each may be NULL */
};

/* Those that say something of groups like these. Only allocations have a peak and a total. */
struct column_list group_columns(unsigned by, bool has_history, bool is_json);
struct sort_key group_order(enum measure measure, bool by_count);
void groups_fill(struct table *table, const struct group_list *groups);

struct group_listing {
    const struct group_list *groups;
    bool has_history;
    struct sort_key order;
};

/* At most `limit` rows, and a word on the rest. */
void groups_write_text(struct buffer *out, struct group_listing listing, size_t limit,
                       size_t width);
/* With each one's stack, if `stacks` is not NULL. */
void groups_write_json(struct buffer *out, const char *key, struct group_listing listing,
                       const struct stack_list *stacks);

/* "3 blocks, 1200 bytes" */
void amount_describe(struct buffer *out, struct alloc_log_amount amount);
/* As two members, whose names begin with `prefix`. */
void amount_write_json(struct buffer *out, const char *prefix, struct alloc_log_amount amount);
