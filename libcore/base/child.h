#pragma once

/* Helper processes, for work that may block past SIGKILL. */

#include <sys/types.h>

#include "libcore/base/macros.h"

/*
 * In a new child, which may come from a threaded process and so must never allocate: blocks all
 * signals and lets go of everything but the `kept` descriptors. If the
 * child is then stuck for good, no terminal, pipe, connection or mount stays open through it.
 */
void child_detach(const char *name, const int *kept, size_t count);

/* Kills a child, and reaps it unless even that would mean waiting. */
void child_end(pid_t child);
