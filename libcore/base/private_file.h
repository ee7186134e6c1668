#pragma once

/*
 * A file that only its owner can read, and that is never written through a planted link. It is made
 * under another name and replaces what was there only when committed, so a failure loses nothing.
 */

#include "libcore/base/error.h"

struct private_file {
    int fd;
    char *path;
    char *temporary; /* NULL once committed, and for a device or pipe */
};

/* Also takes "-" and /dev/stdout, /dev/stderr, /dev/fd/N, a device, and a pipe of our own. */
bool private_file_open(struct private_file *file, const char *path, struct error *error);
bool private_file_commit(struct private_file *file, struct error *error);
/* Removes it unless it was committed. */
void private_file_close(struct private_file *file);

/*
 * Writes all of it. Once a signal has asked us to end, a reader that takes nothing for a moment is
 * given up on, with EINTR. Failure leaves its reason in errno.
 */
bool write_fully(int fd, const void *bytes, size_t size);
