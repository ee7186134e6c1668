#pragma once

/* Says what a blocked Ruby thread waits for: the GVL, a Mutex or a Monitor, a thread, or work. */

#include "libcore/unwind/runtime.h"

/* A runtime kind's `explain_wait`. */
void ruby_explain_wait(struct runtime *runtime, const struct thread_snapshot *snapshot,
                       const struct task_position *position, struct runtime_wait *wait);
