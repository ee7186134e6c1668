#pragma once

/*
 * When a blocked thread last went to sleep. Its wait began no later, and just then unless it has
 * been woken in between without cause. That is too unsure to justify a stop, but serves when a
 * signal has ended the wait anyway.
 */

#include <sys/types.h>

#include "libcore/base/macros.h"

struct sleep_start {
    int64_t time_ns; /* 0 if the kernel does not say */
    uint64_t sleeps; /* how often it had slept, with this time */
};

/* It moves the caller to that thread's CPU for a moment. */
struct sleep_start sleep_start_read(pid_t pid, pid_t tid);
uint64_t sleep_count_read(pid_t tid);
