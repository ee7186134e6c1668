#include "libcore/base/private_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/alloc.h"
#include "libcore/base/loop.h"
#include "libcore/base/parse.h"
#include "libcore/base/text.h"

static _Thread_local struct private_file *open_files;

/* The descriptor of ours that a path stands for, or -1. */
static int own_descriptor(const char *path)
{
    const char *number = text_after(path, "/dev/fd/");
    int64_t fd;
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    return number && parse_integer(number, 0, INT_MAX, &fd) ? (int)fd : -1;
}

/* The file could be swapped between lstat() and open(), so its type is checked again. */
static int open_stream(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = EPERM;
    return S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode) ? take_fd(&fd) : -1;
}

/* Makes a file like "PATH.new-a1B2c3", and sets *name if that works. */
static int open_beside(const char *path, const char *word, char **name)
{
    enum { LONGEST_BASE = NAME_MAX - 16 };
    AUTO_BUFFER struct buffer text = {0};
    const char *base = text_base_name(path);
    buffer_printf(&text, "%.*s.%s-XXXXXX", (int)(base - path + strnlen(base, LONGEST_BASE)), path,
                  word);
    const int fd = mkostemp(buffer_text(&text), O_CLOEXEC);
    if (fd >= 0)
        *name = alloc_text(text.data);
    return fd;
}

static const char *objection_to(const struct stat *status)
{
    if (S_ISLNK(status->st_mode))
        return "it is a symbolic link";
    if (S_ISFIFO(status->st_mode) && status->st_uid != geteuid())
        return "it is another user's pipe";
    const bool usable =
        S_ISREG(status->st_mode) || S_ISCHR(status->st_mode) || S_ISFIFO(status->st_mode);
    return usable ? NULL : "it is not a file";
}

bool private_file_open(struct private_file *file, const char *path, struct error *error)
{
    *file = (struct private_file){.fd = -1, .path = alloc_text(path), .next_open = open_files};
    open_files = file;
    const char *objection = NULL;
    struct stat status;
    if (own_descriptor(path) >= 0)
        file->fd = fcntl(own_descriptor(path), F_DUPFD_CLOEXEC, 0);
    else if (lstat(path, &status) < 0 || S_ISREG(status.st_mode))
        file->fd = open_beside(path, "new", &file->temporary);
    else if (!(objection = objection_to(&status)))
        file->fd = open_stream(path);
    if (file->fd >= 0)
        return true;
    error_set(error, ERROR_FAILED, "cannot write %s: %s; choose another file", path,
              objection ?: strerror(errno));
    private_file_close(file, error);
    return false;
}

static bool fail_to_write(const struct private_file *file, struct error *error)
{
    return fail(error, ERROR_FAILED, "cannot write %s: %s; choose another file", file->path,
                strerror(errno));
}

/* Links, or else renames, the file at `path` to such a name, and returns that. NULL on failure. */
static char *move_aside(const char *path, const char *word)
{
    char *name = NULL;
    AUTO_CLOSE int fd = open_beside(path, word, &name);
    if (fd < 0 || (unlink(name) == 0 && (link(path, name) == 0 || rename(path, name) == 0)))
        return name;
    free(name);
    return NULL;
}

bool private_file_commit(struct private_file *file, struct error *error)
{
    struct stat status;
    if (!file->temporary)
        return true;
    if ((!file->displaced && lstat(file->path, &status) == 0 && S_ISREG(status.st_mode) &&
         status.st_size && !(file->displaced = move_aside(file->path, "old"))) ||
        rename(file->temporary, file->path) < 0) {
        file->has_failed = true;
        return fail_to_write(file, error);
    }
    free(file->temporary);
    file->temporary = NULL;
    return true;
}

/*
 * Renaming does nothing if both names are of one file, as they are until the new one is committed.
 */
static void restore_displaced(const struct private_file *file)
{
    if (!file->temporary)
        free(move_aside(file->path, "partial"));
    if (rename(file->displaced, file->path) == 0)
        unlink(file->displaced);
}

/* Some file systems say only at the close that they are full. */
bool private_file_close(struct private_file *file, struct error *error)
{
    bool is_written = true;
    if (!file->path)
        return true;
    if (file->fd >= 0 && !file->temporary && !file->has_failed) {
        is_written = (!file->displaced || fsync(file->fd) == 0 || errno == EINVAL) &&
                     (close(take_fd(&file->fd)) == 0 || errno == EINTR);
        file->has_failed = !is_written && !fail_to_write(file, error);
    }
    if (file->temporary)
        unlink(file->temporary);
    if (file->displaced && file->has_failed)
        restore_displaced(file);
    else if (file->displaced)
        unlink(file->displaced);
    for (struct private_file **link = &open_files; *link; link = &(*link)->next_open) {
        if (*link == file) {
            *link = file->next_open;
            break;
        }
    }
    close_fd(&file->fd);
    free(file->displaced);
    free(file->temporary);
    free(file->path);
    *file = (struct private_file){.fd = -1};
    return is_written;
}

void private_files_abandon(void)
{
    for (const struct private_file *file = open_files; file; file = file->next_open) {
        if (file->temporary)
            unlink(file->temporary);
        else if (file->displaced && !file->has_failed)
            unlink(file->displaced);
    }
}

bool write_fully(int fd, const void *bytes, size_t size)
{
    enum { LAST_TIMEOUT_MS = 500 };
    if (!size)
        return true;
    for (const char *next = bytes, *end = next + size; next < end;) {
        /* After the signal no other will come to interrupt us, so no write may be able to block. */
        const bool ending = loop_was_interrupted();
        struct pollfd room = {.fd = fd, .events = POLLOUT};
        if (ending && poll(&room, 1, LAST_TIMEOUT_MS) == 0) {
            errno = EINTR;
            return false;
        }
        const size_t left = (size_t)(end - next);
        const ssize_t written = write(fd, next, ending ? MIN(left, PIPE_BUF) : left);
        if (written >= 0)
            next += written;
        else if (errno == EAGAIN)
            poll(&room, 1, LAST_TIMEOUT_MS);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool paths_are_one_file(const char *path, const char *other)
{
    struct stat a, b;
    if (!path || !other || strcmp(path, "-") == 0 || strcmp(other, "-") == 0)
        return false;
    if (stat(path, &a) < 0 || stat(other, &b) < 0)
        return strcmp(path, other) == 0;
    return S_ISREG(a.st_mode) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}
