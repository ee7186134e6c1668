#pragma once

/* Finds the process that heap, leaks or mallochistory is to read. */

#include "tools/common/tool.h"

/*
 * Opens the first operand or, if that is mallocdebug itself, the command that it runs. If that has
 * children, writes a note that they are left out.
 */
bool run_open_heap_target(struct run *run, char *note, size_t capacity);
