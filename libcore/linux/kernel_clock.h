#pragma once

/* Checks that the times in the kernel's events can be compared with clock_now_ns(). */

#include "libcore/base/error.h"

/*
 * BPF, tracefs and perf events stamp their records by the kernel's own monotonic clock, from which
 * a time namespace can shift ours.
 */
bool kernel_clock_is_ours(struct error *error);
