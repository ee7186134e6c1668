#pragma once

/*
 * Lists the asyncio tasks that are suspended. A task's stack is its coroutine, the coroutine which
 * that one awaits, and so on: each has the next on top of its values.
 */

#include "libcore/unwind/runtime.h"

bool python_list_tasks(struct runtime *runtime, uint64_t *position, struct task_visitor visitor);
