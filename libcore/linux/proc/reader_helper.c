#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "libcore/base/alloc.h"
#include "libcore/base/child.h"
#include "libcore/base/shortage.h"
#include "libcore/linux/proc/reader_wire.h"

enum { ZFS_MAGIC = 0x2fc12fc1 };
#define MAX_SILENCE_NS (10 * MILLISECOND_NS)

static int socket_fd;

static void send_reply(const struct reader_reply *reply, size_t size, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct iovec part = {(void *)reply, offsetof(struct reader_reply, data) + size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *header = (void *)control;
        header->cmsg_len = CMSG_LEN(sizeof fd);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), &fd, sizeof fd);
    }
    if (sendmsg(socket_fd, &message, MSG_NOSIGNAL) < 0)
        _exit(errno == ENOMEM || errno == ENOBUFS ? SHORTAGE_HELPER_STATUS : 0);
}

/* Whether reading and closing the file depend on nothing but this machine's disks. */
static bool is_local(int fd)
{
    static const uint32_t local[] = {
        EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,      BTRFS_SUPER_MAGIC,    F2FS_SUPER_MAGIC,
        ZFS_MAGIC,        TMPFS_MAGIC,          RAMFS_MAGIC,          SQUASHFS_MAGIC,
        HUGETLBFS_MAGIC,  EROFS_SUPER_MAGIC_V1, OVERLAYFS_SUPER_MAGIC};
    struct statfs system;
    if (fstatfs(fd, &system) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(local); i++)
        if ((uint32_t)system.f_type == local[i])
            return true;
    return false;
}

static bool is_kernels(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 &&
           (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
            system.f_type == CGROUP2_SUPER_MAGIC);
}

/*
 * The errno of a failure with a file. A FUSE or network server can answer with any, and its lack of
 * descriptors or memory must not pass for ours. We hold next to no descriptors; and if the path
 * cannot even be looked up while another can, it is the server that refuses.
 */
static int error_with(const char *path)
{
    const int reason = errno;
    if (!is_shortage(reason))
        return reason;
    AUTO_CLOSE int handle = open(path, O_PATH);
    const bool is_refused = handle < 0 && is_shortage(errno);
    AUTO_CLOSE int root = open("/", O_PATH);
    const bool is_servers =
        handle < 0 ? is_refused && root >= 0 : !is_kernels(handle) && !is_local(handle);
    return reason == EMFILE || is_servers ? EREMOTEIO : reason;
}

static void serve_read(const char *path, const struct reader_request *request,
                       struct reader_reply *reply)
{
    uint64_t limit = request->limit;
    int64_t sent_ns = clock_now_ns();
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    reply->error = fd < 0 || (request->offset && lseek(fd, (off_t)request->offset, SEEK_SET) < 0)
                       ? error_with(path)
                       : 0;
    reply->final = false;
    size_t size = 0;
    while (!reply->error && limit) {
        const ssize_t length = read(fd, reply->data + size, MIN(sizeof reply->data - size, limit));
        if (length <= 0) {
            reply->error = length < 0 ? error_with(path) : 0;
            break;
        }
        size += (size_t)length;
        limit -= (size_t)length;
        /* Small files come whole, and to read on would have the kernel look for them again. */
        if (request->limit <= READER_SMALL_FILE)
            break;
        /* Each reply shows progress, which a lock that is often held only slows. */
        if (size > sizeof reply->data / 4 * 3 || clock_now_ns() > sent_ns + MAX_SILENCE_NS) {
            send_reply(reply, size, -1);
            sent_ns = clock_now_ns();
            size = 0;
        }
    }
    reply->final = true;
    send_reply(reply, size, -1);
}

static void serve_gather(const struct reader_request *request, const void *end,
                         struct reader_reply *reply)
{
    AUTO_CLOSE int fd = open(request->gather.path, O_RDONLY);
    size_t size = 0;
    reply->error = fd < 0 ? errno : 0;
    reply->final = true;
    reply->is_partial = false;
    for (const uint64_t *offset = request->gather.offsets; fd >= 0 && offset != end; offset++) {
        memset(reply->data + size, 0, request->limit);
        reply->is_partial |= pread(fd, reply->data + size, request->limit, (off_t)*offset) !=
                             (ssize_t)request->limit;
        size += request->limit;
    }
    send_reply(reply, size, -1);
}

static void serve_memory(struct reader_request *request, const struct read_request *end,
                         struct reader_reply *reply)
{
    struct read_request *ranges = request->memory.ranges;
    size_t size = 0;
    for (struct read_request *range = ranges; range < end; size += range++->size)
        range->out = reply->data + size;
    remote_read_many(request->memory.tid, ranges, (size_t)(end - ranges));
    for (const struct read_request *range = ranges; range < end; range++)
        reply->data[size++] = (char)range->is_done;
    reply->error = 0;
    reply->final = true;
    send_reply(reply, size, -1);
}

/* An empty reply after each piece tells the reader that a slow mount is not a dead one. */
static int copy_to_memory(int fd, uint64_t limit, struct reader_reply *reply)
{
    AUTO_CLOSE int copy = memfd_create("auscult", 0);
    reply->final = false;
    while (copy >= 0) {
        const ssize_t length = read(fd, reply->data, MIN(sizeof reply->data, limit));
        if (length == 0)
            return take_fd(&copy);
        if (length < 0 && is_shortage(errno))
            errno = EREMOTEIO;
        if (length < 0 || write(copy, reply->data, (size_t)length) != length)
            break;
        limit -= (size_t)length;
        send_reply(reply, 0, -1);
    }
    return -1;
}

/* Looks before it opens: the path is the target's to choose, and opening a device has effects. */
static int open_regular(const char *path, uint64_t inode)
{
    AUTO_CLOSE int handle = open(path, O_PATH);
    struct statx status;
    if (handle < 0 ||
        statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) < 0)
        return -1;
    if (!S_ISREG(status.stx_mode) || (inode && status.stx_ino != inode)) {
        errno = ESTALE;
        return -1;
    }
    char own_path[32];
    snprintf(own_path, sizeof own_path, "/proc/self/fd/%d", handle);
    return open(own_path, O_RDONLY | O_NONBLOCK);
}

static void serve_open(const struct reader_request *request, const char *end,
                       struct reader_reply *reply)
{
    AUTO_CLOSE int fd = -1;
    const char *path = request->paths;
    do {
        fd = open_regular(path, request->inode);
        reply->error = fd < 0 ? error_with(path) : 0;
        path += strlen(path) + 1;
    } while (fd < 0 && path < end && !is_shortage(reply->error));
    if (fd >= 0 && !is_local(fd)) {
        AUTO_CLOSE int remote = fd;
        fd = copy_to_memory(remote, request->limit, reply);
        reply->error = fd < 0 ? errno : 0;
    }
    const size_t used = (size_t)(path - request->paths);
    memcpy(reply->data, &used, sizeof used);
    reply->final = true;
    send_reply(reply, sizeof used, fd);
}

_Noreturn void reader_helper_main(int socket)
{
    static struct reader_request request;
    static struct reader_reply reply;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    child_detach("auscult-reader", &socket, 1);
    socket_fd = socket;

    for (ssize_t size; (size = recv(socket, &request, sizeof request, 0)) > 0;) {
        const char *end = (const char *)&request + size;
        if (request.operation == READER_OPEN)
            serve_open(&request, end, &reply);
        else if (request.operation == READER_GATHER)
            serve_gather(&request, end, &reply);
        else if (request.operation == READER_MEMORY)
            serve_memory(&request, (const void *)end, &reply);
        else
            for (const char *path = request.paths; path < end; path += strlen(path) + 1)
                serve_read(path, &request, &reply);
    }
    _exit(0);
}
