#pragma once

/*
 * Finds the Ruby thread that a native thread runs, and its part in the GVL.
 *
 * The way to a thread's frames is: the word at its `address` + layout->thread.ec is the execution
 * context of its current fiber, which stack.h reads.
 */

#include "libcore/unwind/runtimes/ruby/ruby.h"

/* False if no live thread is at that address. */
bool ruby_read_thread(struct ruby *ruby, uint64_t address, struct ruby_thread *thread);

/*
 * The Ruby thread on a native one, or NULL. It is valid until the next call. `native` is that
 * thread's stack, or NULL; it saves a search for a thread that is not in the interpreter.
 */
const struct ruby_thread *ruby_find_thread(struct ruby *ruby, pid_t inner_tid,
                                           const struct captured_stack *native);
/* The same for the one that a copy plan has found. */
const struct ruby_thread *ruby_take_copied_thread(struct ruby *ruby, uint64_t address);

/* The address of the thread that has the GVL which this one needs, or 0. Each ractor has its own.
 */
uint64_t ruby_gvl_owner(struct ruby *ruby, const struct ruby_thread *thread);
/* For a blocked thread that is not the owner. */
bool ruby_awaits_gvl(const struct ruby *ruby, const struct ruby_thread *thread);
