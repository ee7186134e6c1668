#pragma once

/*
 * Writes functions, stacks and the trees of call_tree_build() as tables, text, JSON and folded
 * stacks.
 */

#include "libcore/profile/call_tree.h"
#include "libcore/profile/stack_list.h"
#include "libcore/report/table.h"

extern const struct schema call_node_schema;

/* The columns that say where a node is, whatever its weight stands for. */
struct value call_node_get_label(const void *node), call_node_get_module(const void *node),
    call_node_get_file(const void *node), call_node_get_line(const void *node);
/* clang-format off */
#define CALL_NODE_SOURCE_COLUMNS(file_drop, line_drop)                                                  \
    {"file", "FILE", "the source file", call_node_get_file, UNIT_TEXT, 18, .drop = (file_drop)},     \
    {"line", "LINE", "the line with the most weight", call_node_get_line, UNIT_ID, 5, .drop = (line_drop)}
#define CALL_NODE_LOCATION_COLUMNS                                                                      \
    {"function", "FUNCTION", "the function; ??? and an offset if it has no symbol",                  \
     call_node_get_label, UNIT_TEXT, 40, .flags = COLUMN_STRETCH | COLUMN_TREE | COLUMN_UNSORTED},   \
    {"module", "MODULE", "the program or library", call_node_get_module, UNIT_TEXT, 14, 3},          \
    CALL_NODE_SOURCE_COLUMNS(4, 5)
/* clang-format on */

/* If the tree has a runtime's functions, makes a narrow screen keep their files and lines. */
void call_node_keep_lines(struct column_list *list, const struct call_tree *tree);

/* Replaces the table's rows, with all but the heavy paths of the busy threads folded. */
void call_graph_fill(struct table *table, const struct call_tree *tree);

/* The busiest threads first, and under them the heaviest calls. */
struct sort_key call_graph_order(void);

/* Writes a function and its module, escaped. The name takes at most `cells`. */
void function_write(struct buffer *out, const struct function *function, bool is_long,
                    size_t cells);
/* The same with its file and line. */
void location_write(struct buffer *out, const struct source_location *location, bool is_long,
                    size_t cells);
/* An indented line for each location, from the innermost. */
void stack_write(struct buffer *out, const struct stack_list *stacks, uint64_t number);
void stack_write_json(struct buffer *out, const char *key, const struct stack_list *stacks,
                      uint64_t number);
/* The members that every frame in JSON has. */
void named_frame_write_members(struct buffer *out, const struct named_frame *frame);
void stack_step_write_json(struct buffer *out, const struct stack_step *step);
void call_tree_write_folded(struct buffer *out, const struct call_tree *tree, bool is_long);

/*
 * These five do not escape. location_add_label() follows flame graphs, with "_[k]" for the kernel,
 * and a runtime's file and line in brackets.
 */
void location_add_label(struct buffer *out, const struct source_location *location, bool is_long);
void function_describe(struct buffer *out, const struct function *function);
/* Its function, and for a runtime's also its file and line. */
void location_describe(struct buffer *out, const struct source_location *location);
void thread_group_describe(struct buffer *out, const struct thread_group *group);
/* Valid until the next call. */
const char *call_node_label(const struct call_node *node);

/* Adds a stack's innermost functions, not escaped. It skips the kernel's if there are others. */
void stack_describe(struct buffer *out, const char *prefix, const struct stack_list *stacks,
                    uint64_t number);

/* What the functions of a profile show about code that has no file and no names. */
struct jit_evidence {
    bool has_unnamed_code, has_node, has_other_runtime;
};

void jit_evidence_add(struct jit_evidence *evidence, const struct function *function);
/* A note on how to get those names, or NULL. */
const char *jit_evidence_hint(struct jit_evidence evidence);

/* "1 millisecond", "250 microseconds". */
void interval_describe(struct buffer *out, int64_t interval_ns);
/* One line on the samples taken and the rate reached, without its newline. */
void profile_describe(struct buffer *out, const struct profile *profile);
/* One line on the stacks that were cut, guessed or lost. It adds nothing if there are none. */
void profile_describe_warnings(struct buffer *out, const struct profile *profile);
