#pragma once

/* Perl's compiled code: trees of ops, in which a COP starts each statement. */

#include "libcore/unwind/runtimes/perl/perl.h"

unsigned perl_op_type(struct runtime *runtime, uint64_t op);

/*
 * Whether an op is known to be in another tree than that of `root`. Each sub, file and eval has its
 * own slabs of memory for its ops.
 */
bool perl_op_is_outside(struct runtime *runtime, uint64_t op, uint64_t root);

/*
 * The line of `op` in the statement of `cop`; or if it `is_return`, of the call that returns to it.
 * A block with one statement never becomes `curcop`, but its COP stays in the tree.
 */
unsigned perl_find_line(struct runtime *runtime, uint64_t cop, uint64_t op, bool is_return);
