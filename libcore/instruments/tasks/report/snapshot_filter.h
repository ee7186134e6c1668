#pragma once

/* Rewrites snapshots to hold only the tasks of a scope, and the whole machine's counts of tasks. */

#include "libcore/instruments/tasks/report/process_list.h"

/* What has been written so far. Zero is nothing. */
struct snapshot_filter {
    struct map tasks; /* by task_key(): the start time */
    struct map users; /* by uid: the hash of the name */
};

void snapshot_filter_free(struct snapshot_filter *filter);

/* `machine` has just had the snapshot applied, after all the earlier ones. */
void snapshot_filter_write(struct snapshot_filter *filter, const struct list_scope *scope,
                           const struct machine *machine, struct bytes snapshot,
                           struct buffer *out);
