#pragma once

/* The columns of fsusage's log, with one row for each file call. */

#include "libcore/record/file_call.h"
#include "libcore/report/table.h"

/* A row of file_call_schema. */
struct file_row {
    const struct file_call *call;
    bool shows_interpreter; /* --native */
    /* For people: only after file_row_describe(). */
    const char *details, *files;
    const char *stack; /* its frames, each on a line; empty without any */
};

extern const struct schema file_call_schema;

/* Its texts then borrow from `texts`. */
void file_row_describe(struct file_row *row, struct buffer *texts);
/* A row that stands for calls that were lost. It borrows `call` and `texts`. */
struct file_row file_row_gap(uint64_t lost, int64_t time_ns, struct file_call *call,
                             struct buffer *texts);
/* A copy of what people see of it, to be released with free(). */
struct file_row *file_row_copy(const struct file_row *row);

/* Each frame escaped, after `before`. */
void file_row_write_stack(struct buffer *out, const struct file_row *row, const char *before,
                          size_t width);
/* A whole line. */
void file_row_write_json(struct buffer *out, const struct column_list *columns,
                         const struct file_row *row, bool with_stack);
