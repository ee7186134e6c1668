#pragma once

/* The pipeline and live view of fsusage: file calls as they happen, and their totals. */

#include "libcore/instruments/files/model/file_totals.h"
#include "libcore/instruments/files/report/file_calls.h"
#include "tools/common/pipeline.h"

enum { FILE_LOG_SIZE = 10000 };

/* The latest calls, each from file_row_copy(). */
struct file_log {
    struct file_row *rows[FILE_LOG_SIZE];
    uint64_t first, end; /* numbered from the start; call N is at N % FILE_LOG_SIZE */
};

enum { KEEP_LOG = 1 << 0, KEEP_TOTALS = 1 << 1 };

struct files_pipeline {
    struct pipeline pipeline;
    unsigned keeps;
    bool opens_on_totals, shows_interpreter;
    struct file_call gap;
    struct buffer texts;
    struct file_totals totals;
    struct file_log fresh, shown; /* rows move from one to the other when the view is filled */
};

/* `keeps` has KEEP_ bits. A view needs both. */
struct files_pipeline *files_pipeline_new(unsigned keeps);
/* Moves the fresh rows to those shown. */
void files_pipeline_catch_up(struct files_pipeline *files);
/* The row for people of an EVENT_CALL or EVENT_LOST, valid until the next. */
struct file_row files_pipeline_row(struct files_pipeline *files, const struct event *event);
