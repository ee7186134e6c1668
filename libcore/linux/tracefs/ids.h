#pragma once

/*
 * Translates between our thread ids and those in trace records.
 *
 * tracefs knows tasks by their ids in the first PID namespace. In any other, we learn those from a
 * second instance: waiting for a task, even one that is no child, leaves its id in a record.
 */

#include <sys/types.h>

#include "libcore/linux/tracefs/ring.h"

struct trace_ids {
    bool differ;
    struct tracefs_instance instance;
    struct trace_ring ring;
    struct trace_field waited_for;
};

/* Close them on failure too. */
bool trace_ids_open(struct trace_ids *ids, struct error *error);
void trace_ids_close(struct trace_ids *ids);

/* Each gives 0 for a task that has gone. The second finds only one that has just been born. */
int32_t trace_ids_global(struct trace_ids *ids, pid_t visible);
pid_t trace_ids_visible(struct trace_ids *ids, int32_t global);
/* Whether a process's forks return the ids that we see. */
bool trace_ids_are_shared(pid_t pid);

/*
 * The kernel starts some threads in a process itself, for io_uring and vhost, and does not add them
 * to an instance's list of pids. These tell one by its clone flags, or later by its name.
 */
bool kernel_worker_has_flags(uint64_t clone_flags);
bool kernel_worker_has_name(const char *name);
