#include "libcore/collect/real_path.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/alloc.h"
#include "libcore/base/child.h"
#include "libcore/base/clock.h"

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
