#pragma once

/* A profile's call tree: rows of struct call_node. */

#include "libcore/model/call_tree.h"
#include "libcore/report/table.h"

extern const struct schema call_node_schema;

/* Replaces the table's rows, with all but the heavy paths of the busy threads folded. */
void call_graph_fill(struct table *table, const struct call_tree *tree);

/* The busiest threads first, and under them the heaviest calls. */
struct sort_key call_graph_order(void);

/* "1 millisecond", "250 microseconds". */
void interval_describe(struct buffer *out, int64_t interval_ns);
/* One line on the samples taken and the rate reached, without its newline. */
void profile_describe(struct buffer *out, const struct profile *profile);
/* The same on what is cut, guessed or lost. It adds nothing if all is well. */
void profile_describe_doubts(struct buffer *out, const struct profile *profile);
