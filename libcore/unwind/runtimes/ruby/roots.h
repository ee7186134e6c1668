#pragma once

/*
 * Finds the VM and the table of symbols. Ruby exports neither (the VM only up to 3.2), so they are
 * sought by their contents among the interpreter's variables.
 */

#include "libcore/unwind/runtimes/ruby/ruby.h"

/* Sets `vm` and `symbol_ids`. False if either is not found, or the layout does not fit the VM. */
bool ruby_find_roots(struct ruby *ruby);
