#pragma once

/* A table holds rows, flat or as a tree. A query sorts, filters and folds them into a listing. */

#include "libcore/base/map.h"
#include "libcore/report/column.h"

#define NO_PARENT UINT32_MAX

enum row_flag {
    ROW_ALERT = 1 << 0,  /* something is wrong here */
    ROW_ACTIVE = 1 << 1, /* something is happening here */
    ROW_FOLDED = 1 << 2, /* its children are hidden until the user asks */
};

struct row {
    const void *data; /* what the getters read; borrowed */
    uint64_t key;     /* the same for the same thing across refreshes */
    uint32_t parent;  /* the index of an earlier row, or NO_PARENT */
    unsigned flags;   /* of enum row_flag */
};

struct table {
    VEC(struct row) rows;
};

void table_free(struct table *table);
#define AUTO_TABLE CLEANUP(table_free)

/* Each returns the new row's index. */
uint32_t table_add(struct table *table, const void *data, uint64_t key, unsigned flags);
uint32_t table_add_child(struct table *table, uint32_t parent, const void *data, uint64_t key,
                         unsigned flags);

struct sort_key {
    const struct column *column; /* NULL for none */
    bool descending;
};

/* The order that people expect: amounts from the largest, all else from the smallest. */
struct sort_key sort_key_natural(const struct column *column);
/* A column's name, after "+" for descending or "-" for ascending if the natural order won't do. */
bool sort_key_parse(const struct schema *schema, const char *text, struct sort_key *key,
                    struct error *error);

struct query {
    struct sort_key sort[2]; /* absent values go last, and ties keep the table's order */
    /* Keeps the rows that show this text, in any case, with their ancestors and descendants. */
    const char *filter;
    const struct column_list *searched;
    /* Row key to 1 for folded or 0 for open, overriding ROW_FOLDED. NULL opens everything. */
    const struct map *folds;
};

/* One row of a query's result. */
struct line {
    const struct row *row;
    uint32_t depth;
    bool has_children, folded;
};

/* Valid until the table changes. */
struct listing {
    VEC(struct line) lines;
    bool is_tree;
};

void listing_free(struct listing *listing);
#define AUTO_LISTING CLEANUP(listing_free)

/* The index of the line that a line is under, or its own for a root. */
size_t listing_parent(const struct listing *listing, size_t index);

/* Replaces the listing's contents. */
void table_query(const struct table *table, const struct query *query, struct listing *listing);
/* All the rows, unfolded and in one order. The caller frees the listing. */
struct listing table_list(const struct table *table, struct sort_key order);
