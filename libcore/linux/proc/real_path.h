#pragma once

/* Where a path leads, without waiting for a dead mount, which blocks past SIGKILL. */

#include "libcore/base/buffer.h"

/*
 * Adds an absolute path to `out` with the links resolved in as much of it as exists. If all of it
 * is a directory, a slash follows. Returns false if there was no answer in that time from the
 * helper process that is asked.
 */
bool real_path_find(const char *path, int64_t timeout_ns, struct buffer *out);

/*
 * The same for a path that has just been used, from the kernel's cache of names and the root's own
 * file system. No slash follows. False if it has no link, or if those cannot tell.
 */
bool real_path_find_cached(const char *path, struct buffer *out);
