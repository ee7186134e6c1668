#pragma once

/*
 * Says what a blocked Python thread waits for.
 *
 * An RLock records its owner, but a plain Lock does not. A `with` block keeps the lock's __exit__
 * among the values of its frame, so the thread that has such a block open probably holds the lock.
 * Only probably, since any thread may release a Lock, and a bare acquire() leaves no trace.
 */

#include "libcore/unwind/runtime.h"

void python_explain_wait(struct runtime *runtime, const struct thread_snapshot *thread,
                         const struct task_position *position, struct runtime_wait *wait);
