#include "libcore/linux/proc/real_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/base/alloc.h"
#include "libcore/base/child.h"
#include "libcore/base/clock.h"
#include "libcore/linux/proc/procfs.h"

enum { MAX_LINKS = 40 };

/* Replaces a link that leads nowhere yet, in the first `length` bytes, by what it says. */
static bool follow_dangling_link(struct buffer *path, size_t length)
{
    AUTO_FREE char *whole = alloc_text(buffer_text(path));
    char target[PATH_MAX] = "";
    path->size = length;
    const bool is_link = readlink(buffer_text(path), target, sizeof target - 1) > 0;
    if (is_link)
        path->size = *target == '/' ? 0 : (size_t)(strrchr(path->data, '/') - path->data) + 1;
    buffer_printf(path, "%s%s", target, whole + length);
    return is_link;
}

static void resolve(const char *given, struct buffer *out)
{
    AUTO_BUFFER struct buffer path = {0};
    char real[PATH_MAX] = "";
    buffer_add_text(&path, given);
    size_t length = path.size;
    for (int links = 0; length;) {
        AUTO_FREE char *start = alloc_text(buffer_text(&path));
        start[length] = '\0';
        if (realpath(start, real))
            break;
        *real = '\0';
        length = links < MAX_LINKS && follow_dangling_link(&path, length) && ++links
                     ? path.size
                     : (size_t)(strrchr(start, '/') - start);
    }
    struct stat status;
    const char *rest = buffer_text(&path) + length;
    const bool is_directory = !*rest && stat(real, &status) == 0 && S_ISDIR(status.st_mode);
    buffer_printf(out, "%s%s", strcmp(real, "/") == 0 ? "" : real, is_directory ? "/" : rest);
}

bool real_path_find(const char *path, int64_t timeout_ns, struct buffer *out)
{
    AUTO_CLOSE int socket = -1;
    const pid_t child = child_fork(SOCK_SEQPACKET, &socket);
    if (child == 0) {
        struct buffer real = {0};
        child_detach("auscult-path", &socket, 1);
        resolve(path, &real);
        send(socket, real.data, real.size, MSG_NOSIGNAL);
        _exit(0);
    }
    if (child < 0)
        return false;
    const bool has_answer = poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1,
                                 (int)(timeout_ns / MILLISECOND_NS)) > 0;
    const ssize_t size = has_answer ? recv(socket, buffer_reserve(out, PATH_MAX), PATH_MAX, 0) : 0;
    out->size += (size_t)MAX(size, 0);
    child_end(child);
    return size > 0;
}

static int open_path(const char *path, uint64_t resolve)
{
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                                 .resolve = resolve | RESOLVE_NO_MAGICLINKS};
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

bool real_path_find_cached(const char *path, struct buffer *out)
{
    AUTO_CLOSE int fd = *path == '/' ? open_path(path, RESOLVE_CACHED | RESOLVE_NO_SYMLINKS) : -1;
    if (*path != '/' || fd >= 0 || (errno != ELOOP && errno != EINVAL))
        return false;
    AUTO_FREE char *start = alloc_text(path);
    char real[PATH_MAX];
    for (; *start; *strrchr(start, '/') = '\0') {
        /* Some file systems, such as overlayfs, follow no link from the cache alone. */
        if ((fd = open_path(start, RESOLVE_CACHED)) < 0 &&
            (fd = open_path(start, RESOLVE_NO_XDEV)) < 0)
            continue;
        if (!proc_read_link(proc_fd_path(getpid(), "fd", fd).text, real, sizeof real))
            return false;
        const char *rest = path + strlen(start);
        buffer_printf(out, "%s%s", *rest && strcmp(real, "/") == 0 ? "" : real, rest);
        return true;
    }
    return false;
}
