#pragma once

/* Helper processes, for work that may block past SIGKILL. */

#include <sys/socket.h>

#include "libcore/base/macros.h"

/* Forks, and gives each side its end of a socket of that type. On failure that is -1. */
pid_t child_fork(int type, int *socket);

/*
 * In a new child, which may come from a threaded process, so that no lock but malloc's is safe:
 * blocks all signals and lets go of everything but the `kept` descriptors. If the child is then
 * stuck for good, no terminal, pipe, connection or mount stays open through it.
 */
void child_detach(const char *name, const int *kept, size_t count);

/* Reaps a child that ends by itself within that time, or else at a later call. */
void child_await(pid_t child, int64_t timeout_ns);
/* Kills a child, and reaps it unless even that would mean waiting. */
void child_end(pid_t child);
