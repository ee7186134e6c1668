#pragma once

/*
 * Looks up functions, lines, inlined calls and frame sizes in a Go program's pclntab. That is the
 * table by which Go prints its own tracebacks, so a stripped program has it too. It can be tens of
 * megabytes, and only the parts that are asked for are read. Places are frame offsets.
 */

#include "libcore/base/varint.h"
#include "libcore/symbol/go_module.h"
#include "libcore/symbol/lines.h"

struct go_table;

/* NULL if it has none that can be read. Callers use image_go_table(), which opens it only once. */
struct go_table *go_table_open(const struct image *image);
void go_table_close(struct go_table *table);
const struct go_module *go_table_module(const struct go_table *table);

struct go_function {
    const char *name; /* as a traceback has it; it lives as long as the table */
    struct code_extent extent;
    /* How far the stack pointer, at the offset that was asked for, is below that at its entry. */
    uint32_t frame_size;
    bool is_top_frame; /* nothing has called it */
    bool writes_sp;    /* in a way that `frame_size` does not show, as to change stacks */
};

/* False if no function of Go's has that offset. C code that is linked with them is none. */
bool go_table_find_function(struct go_table *table, uint64_t offset, struct go_function *function);
/* As line_table_find(), but with the outermost's name too. */
size_t go_table_find_lines(struct go_table *table, uint64_t offset, struct source_line *lines);
/* Appends every function, each with the padding that follows it. */
void go_table_list_functions(const struct go_table *table, extent_list *functions);

/*
 * Decodes a pc-value table, which gives a number for each instruction of a function. Returns the
 * number at `distance` bytes from the entry, or -1 if the table ends before that. `end` gets the
 * distance up to which that number holds.
 */
int32_t go_pc_value(struct bytes values, unsigned instruction_size, uint64_t distance,
                    uint64_t *end);
