#pragma once

/* Snapshots with only the tasks of a scope, and the counts of the whole machine for the header. */

#include "libcore/instruments/tasks/report/process_list.h"

/* What has been written so far. Zero is nothing. */
struct narrowing {
    struct map tasks; /* by task_key(): the start time */
    struct map users; /* by uid: the hash of the name */
};

void narrowing_free(struct narrowing *narrowing);

/* `machine` has just had the snapshot applied, after all the earlier ones. */
void narrowing_write(struct narrowing *narrowing, const struct list_scope *scope,
                     const struct machine *machine, struct bytes snapshot, struct buffer *out);
