#pragma once

/*
 * Timeouts that begin again when their call is restarted. Most do not: the kernel keeps the
 * deadline of nanosleep, poll and futex, and writes back what is left for select and ppoll.
 */

#include "libcore/linux/ptrace/call.h"

struct timeout {
    int64_t duration_ns; /* 0 for none, or TIMEOUT_UNKNOWN */
    int64_t result;      /* of the call, when the time is up and nothing was done */
    bool is_renewed;     /* by each byte that moves */
};

/* `has_moved_data` matters for a terminal, whose VTIME may count only from the first byte. */
struct timeout timeout_of_call(const struct call_context *context, bool has_moved_data);
/* The struct timespec that an argument of the call points to, or TIMEOUT_UNKNOWN. */
int64_t timeout_read(const struct call_context *context, uint64_t address);
