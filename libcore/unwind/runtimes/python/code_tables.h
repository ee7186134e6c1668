#pragma once

/* Decodes the two tables of a code object: its lines and its exception handlers. */

#include "libcore/base/varint.h"

enum python_line_format {
    PYTHON_LNOTAB,         /* up to 3.9 */
    PYTHON_LINE_TABLE,     /* 3.10 */
    PYTHON_LOCATION_TABLE, /* from 3.11 on, with columns */
};

/* A stretch of bytecode, in bytes from its start, that is all of one line. */
struct python_line {
    unsigned number; /* 0 if the compiler has given it none */
    uint64_t start, end;
};

/* The longest such stretch around an offset. It is empty if the table ends before that. */
struct python_line python_find_line(enum python_line_format format, struct bytes table,
                                    int32_t first_line, uint64_t offset);

/* How many values stay on the stack if the instruction at an offset raises. 0 without a handler. */
uint32_t python_handler_depth(struct bytes exception_table, uint64_t offset);
