#pragma once

/*
 * What a single look can tell of the waits for locks that it has found.
 *
 * A cycle of a language runtime's locks is proved at once. Any other wait for such a lock is stuck
 * only if its owner is, so it is reported as a wait and no more. A wait analysis, which takes a
 * while, is called for where only time can tell: for a native mutex, a lock that tasks wait for, an
 * owner that has ended, and a cycle in which a thread has just woken to try again.
 */

#include "libcore/instruments/waits/public.h"

struct sampler;

struct lock_verdict {
    struct wait_analysis *_Atomic deadlocks; /* or NULL; the receiver frees it */
    _Atomic bool needs_analysis;
};

void lock_verdict_reach(struct lock_verdict *verdict, const struct sampler *sampler);
