#pragma once

/* A profile's call tree: rows of struct call_node. */

#include "libcore/model/call_tree.h"
#include "libcore/report/table.h"

extern const struct schema call_node_schema;

/* Replaces the table's rows, with all but the heavy paths of the busy threads folded. */
void call_graph_fill(struct table *table, const struct call_tree *tree);

/* The busiest threads first, and under them the heaviest calls. */
struct sort_key call_graph_order(void);

/* All of it, in that order. */
void call_graph_list(const struct call_tree *tree, struct table *table, struct listing *listing);

/* Escaped, with its module, and with at most so many cells for its name. */
void function_write(struct buffer *out, const struct function *function, bool is_long,
                    size_t cells);
/* These three are not escaped. The first is as flame graphs have it, with "_[k]" for the kernel. */
void function_add_label(struct buffer *out, const struct function *function, bool is_long);
void thread_group_describe(struct buffer *out, const struct thread_group *group);
/* Valid until the next call. */
const char *call_node_label(const struct call_node *node);

/* "1 millisecond", "250 microseconds". */
void interval_describe(struct buffer *out, int64_t interval_ns);
/* One line on the samples taken and the rate reached, without its newline. */
void profile_describe(struct buffer *out, const struct profile *profile);
/* The same on what is cut, guessed or lost. It adds nothing if all is well. */
void profile_describe_doubts(struct buffer *out, const struct profile *profile);
