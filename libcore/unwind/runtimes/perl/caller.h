#pragma once

/*
 * Lists a thread's frames as caller() does, and gives each its place among the native ones.
 *
 * Each time that C code calls Perl code, there is a new native frame of Perl_runops_standard(), and
 * a context with no op to return to. The two are paired in order. sort, code in a pattern and some
 * evals start that loop too, but no XS code can lie between them and their caller, so they are
 * passed over on both sides.
 */

#include "libcore/unwind/runtimes/perl/perl.h"

/* The `read_frames` of the runtime. */
void perl_read_callers(struct runtime *runtime, const struct thread_snapshot *thread,
                       const struct captured_stack *native, struct heap_stack *out);
