#pragma once

/* Recognises an event loop, and a thread of libuv's or of V8's pool, that waits for work. */

#include "libcore/unwind/runtimes/node/heap.h"

/* Whether a file is Node's shared libuv. */
bool node_is_libuv(const struct code_module *module);
void node_explain_wait(struct v8 *v8, const struct captured_stack *stack,
                       const struct task_position *position, struct runtime_wait *wait);
