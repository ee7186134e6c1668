#pragma once

/* Where a path leads, asked of a helper process, since a dead mount blocks past SIGKILL. */

#include "libcore/base/buffer.h"

/*
 * Adds an absolute path to `out` with the links resolved in as much of it as exists. If all of it
 * is a directory, a slash follows. Returns false if there was no answer in that time.
 */
bool real_path_find(const char *path, int64_t timeout_ns, struct buffer *out);
