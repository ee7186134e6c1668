#pragma once

/* Joins file names to directories, without asking the file system. */

#include "libcore/base/buffer.h"

/*
 * Appends `name` to the directory in `path`, which is empty or free of symbolic links. Doubled
 * slashes and "." are dropped. ".." is resolved only while it climbs that directory: after any
 * other component, which might be a link, it has to stay.
 */
void path_append(struct buffer *path, const char *name);
/* The same for a directory that may have links in it, so that every ".." stays. */
void path_extend(struct buffer *path, const char *name);

/* What follows `directory` in a path that is it or lies below it, like "" or "/b"; else NULL. */
const char *path_below(const char *path, const char *directory);
