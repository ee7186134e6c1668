#pragma once

/* ptop's output as text, JSON or CSV, in place of the full-screen view. */

#include "tools/common/tool.h"
#include "tools/ptop/monitor.h"
#include "tools/ptop/settings.h"

struct batch {
    enum { BATCH_TEXT, BATCH_JSON, BATCH_CSV, BATCH_SILENT } format;
    bool has_chosen_columns;
    int64_t refreshes, rows; /* limits; 0 for none */
};

/* Starts the monitor, prints each refresh, and leaves it to be stopped. */
bool batch_print(struct run *run, struct monitor *monitor, const struct settings *settings,
                 struct list_scope *scope, const struct batch *batch);

/* Prints why a process is stuck, or with pid 0 what is. */
bool batch_explain(struct run *run, const struct process_label *process, bool json);
