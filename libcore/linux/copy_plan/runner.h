#pragma once

/* Runs a copy plan from outside the kernel, on a thread that is stopped. */

#include "libcore/linux/copy_plan/wire.h"
#include "libcore/linux/proc/remote_memory.h"

/* It holds no pointer, so that a helper process can fill it in shared memory. */
struct copy_result {
    size_t count;
    struct copy_piece pieces[COPY_PIECES];
};

/* `inner_tid` is the thread's id in its own PID namespace. */
void copy_plan_run(const struct copy_plan *plan, struct memory_source source, pid_t tid,
                   pid_t inner_tid, struct copy_result *result);
