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

/* What was looked at could be swapped before it is opened, so it is looked at again. */
static int open_stream(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = EPERM;
    return S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode) ? take_fd(&fd) : -1;
}

static int open_temporary(struct private_file *file)
{
    AUTO_BUFFER struct buffer name = {0};
    const int directory_length = (int)(text_base_name(file->path) - file->path);
    buffer_printf(&name, "%.*s.auscult-XXXXXX", directory_length, file->path);
    const int fd = mkostemp(buffer_text(&name), O_CLOEXEC);
    if (fd >= 0)
        file->temporary = alloc_text(name.data);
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
    *file = (struct private_file){.fd = -1, .path = alloc_text(path)};
    const char *objection = NULL;
    struct stat status;
    if (own_descriptor(path) >= 0)
        file->fd = fcntl(own_descriptor(path), F_DUPFD_CLOEXEC, 0);
    else if (lstat(path, &status) < 0 || S_ISREG(status.st_mode))
        file->fd = open_temporary(file);
    else if (!(objection = objection_to(&status)))
        file->fd = open_stream(path);
    if (file->fd >= 0)
        return true;
    error_set(error, ERROR_FAILED, "cannot write %s: %s; choose another file", path,
              objection ?: strerror(errno));
    private_file_close(file);
    return false;
}

bool private_file_commit(struct private_file *file, struct error *error)
{
    struct stat status;
    if (file->temporary && lstat(file->path, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_size &&
        renameat2(AT_FDCWD, file->temporary, AT_FDCWD, file->path, RENAME_EXCHANGE) == 0) {
        file->displaced = file->temporary;
        file->temporary = NULL;
    }
    if (file->temporary && rename(file->temporary, file->path) < 0)
        return fail(error, ERROR_FAILED, "cannot write %s: %s; choose another file", file->path,
                    strerror(errno));
    free(file->temporary);
    file->temporary = NULL;
    return true;
}

static void bring_back(const struct private_file *file)
{
    AUTO_BUFFER struct buffer partial = {0};
    buffer_printf(&partial, "%s.partial", file->path);
    renameat2(AT_FDCWD, file->path, AT_FDCWD, buffer_text(&partial), RENAME_NOREPLACE);
    rename(file->displaced, file->path);
}

void private_file_close(struct private_file *file)
{
    if (!file->path)
        return;
    if (file->temporary)
        unlink(file->temporary);
    if (file->displaced && file->has_failed)
        bring_back(file);
    else if (file->displaced)
        unlink(file->displaced);
    close_fd(&file->fd);
    free(file->displaced);
    free(file->temporary);
    free(file->path);
    *file = (struct private_file){.fd = -1};
}

bool write_fully(int fd, const void *bytes, size_t size)
{
    enum { LAST_PATIENCE_MS = 500 };
    for (const char *next = bytes, *end = next + size; next < end;) {
        /* After the signal no other will come to interrupt us, so no write may be able to block. */
        const bool ending = loop_was_interrupted();
        struct pollfd room = {fd, POLLOUT, 0};
        if (ending && poll(&room, 1, LAST_PATIENCE_MS) == 0) {
            errno = EINTR;
            return false;
        }
        const size_t left = (size_t)(end - next);
        const ssize_t written = write(fd, next, ending ? MIN(left, PIPE_BUF) : left);
        if (written >= 0)
            next += written;
        else if (errno == EAGAIN)
            poll(&room, 1, LAST_PATIENCE_MS);
        else if (errno != EINTR)
            return false;
    }
    return true;
}
