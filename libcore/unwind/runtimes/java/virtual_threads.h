#pragma once

/*
 * Completes the stack of a thread that carries a virtual thread. It labels the place where the
 * virtual thread's frames begin. If the thread is blocked, it adds those that are still in the
 * heap.
 */

#include "libcore/unwind/runtime.h"

struct jvm;

void virtual_thread_complete(struct jvm *jvm, const struct thread_snapshot *thread,
                             struct captured_stack *stack);
