#pragma once

/*
 * A file that only its owner can read, and that is never written through a planted link. It is made
 * under another name and replaces what was there only when committed, so a failure loses nothing:
 * even then the old one is kept aside until the new one is closed.
 */

#include "libcore/base/error.h"

struct private_file {
    int fd;
    char *path;
    char *temporary;                /* NULL once committed, and for a device or pipe */
    char *displaced;                /* where the file that it replaced is, or NULL */
    bool has_failed;                /* the owner sets it if a write does */
    struct private_file *next_open; /* so it must not be moved while it is open */
};

/* Also takes "-" and /dev/stdout, /dev/stderr, /dev/fd/N, a device, and a pipe of our own. */
bool private_file_open(struct private_file *file, const char *path, struct error *error);
bool private_file_commit(struct private_file *file, struct error *error);
/*
 * Removes it unless it was committed. If it has failed, a displaced file comes back, and this one
 * is kept as PATH.partial-XXXXXX. False only for a failure that shows just now.
 */
bool private_file_close(struct private_file *file, struct error *error);

/*
 * For a process that must exit at once: removes the spare names of the files that this thread has
 * open, and keeps what has been committed. It allocates nothing.
 */
void private_files_abandon(void);

/*
 * Writes all of it. Once a signal has asked us to end, a reader that takes nothing for a moment is
 * given up on, with EINTR. Failure leaves its reason in errno.
 */
bool write_fully(int fd, const void *bytes, size_t size);

/* Whether writing to the one would replace the other. Each may be NULL. */
bool paths_are_one_file(const char *path, const char *other);
