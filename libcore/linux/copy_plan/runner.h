#pragma once

/* Runs a copy plan from outside the kernel, on a thread that is stopped. */

#include <sys/types.h>

#include "libcore/base/macros.h"
#include "libcore/linux/copy_plan/wire.h"

/* It holds no pointer, so that a helper process can fill it in shared memory. */
struct copy_result {
    size_t count;
    struct copy_piece pieces[COPY_PIECES];
};

struct copied_thread {
    pid_t tid;
    pid_t inner_tid; /* in its own PID namespace */
    bool is_main;
};

void copy_plan_run(const struct copy_plan *plan, struct copied_thread thread,
                   struct copy_result *result);
