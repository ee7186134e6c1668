#include "libcore/linux/ptrace/open_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/major.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

#include "libcore/base/map.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/fdinfo.h"
#include "libcore/linux/proc/procfs.h"

enum { MAX_REMEMBERED_SOCKETS = 1 << 16 };

/* By inode: a struct open_file. */
static struct map remembered;

static bool is_terminal(const struct statx *status)
{
    enum {
        ACM_MAJOR = 166,
        USB_SERIAL_MAJOR = 188,
        SOC_SERIAL_MAJOR = 204,
        HYPERVISOR_MAJOR = 229
    };
    const unsigned major = status->stx_rdev_major;
    return major == PTY_SLAVE_MAJOR || major == TTY_MAJOR || major == TTYAUX_MAJOR ||
           major - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT || major == ACM_MAJOR ||
           major == USB_SERIAL_MAJOR || major == SOC_SERIAL_MAJOR || major == HYPERVISOR_MAJOR;
}

static enum file_type type_of(const struct statx *status)
{
    enum { KMSG_MINOR = 11 };
    switch (status->stx_mode & S_IFMT) {
    case 0:
        return FILE_EVENTS;
    case S_IFREG:
        return FILE_REGULAR;
    case S_IFIFO:
        return FILE_PIPE;
    case S_IFSOCK:
        return FILE_MESSAGE_SOCKET;
    case S_IFCHR:
        if (status->stx_rdev_major == MEM_MAJOR && status->stx_rdev_minor != KMSG_MINOR)
            return FILE_MEMORY_DEVICE;
        return is_terminal(status) ? FILE_TERMINAL : FILE_OTHER;
    default:
        return FILE_OTHER;
    }
}

/* Receiving a socket moves it to the receiver's class and priority of traffic. */
static bool shares_traffic_class(pid_t tid)
{
    char ours[2048], theirs[sizeof ours];
    proc_read("/proc/self/cgroup", ours, sizeof ours);
    proc_read(proc_path(tid, 0, "cgroup").text, theirs, sizeof theirs);
    for (const char *line = ours; (line = strstr(line, ":net_")); line++)
        if (!memmem(theirs, strlen(theirs), line, strcspn(line, "\n") + 1))
            return false;
    return true;
}

bool open_file_can_ask(void)
{
    static int answer;
    if (!answer)
        answer = syscall(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno == EBADF ? 1 : -1;
    return answer > 0;
}

/*
 * Options can be had only through a descriptor of our own, which a container's seccomp filter may
 * refuse. A thread can have a table to itself, so the copy is checked.
 */
static int copy_descriptor(pid_t tid, int fd, const struct statx *status)
{
    struct task_stat task;
    struct stat copied;
    if (!open_file_can_ask() || !proc_read_status(tid, 0, &task) ||
        (S_ISSOCK(status->stx_mode) && !shares_traffic_class(tid)))
        return -1;
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, task.id.pid, 0);
    AUTO_CLOSE int copy = (int)syscall(SYS_pidfd_getfd, pidfd, fd, 0);
    return fstat(copy, &copied) == 0 && copied.st_ino == status->stx_ino ? take_fd(&copy) : -1;
}

static int64_t read_timeout(int socket, int option)
{
    struct timeval time;
    if (getsockopt(socket, SOL_SOCKET, option, &time, &(socklen_t){sizeof time}) < 0)
        return TIMEOUT_UNKNOWN;
    return MIN(time.tv_sec, INT32_MAX) * SECOND_NS + time.tv_usec * MICROSECOND_NS;
}

static int read_option(int socket, int option, int fallback)
{
    getsockopt(socket, SOL_SOCKET, option, &fallback, &(socklen_t){sizeof fallback});
    return fallback;
}

static void read_socket(struct open_file *file, const char *path, int socket)
{
    char protocol[32] = "";
    struct pollfd state = {.fd = socket};
    getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
    const bool is_stream = strstr(protocol, "TCP") || strstr(protocol, "STREAM");
    if (read_option(socket, SO_TYPE, is_stream ? SOCK_STREAM : 0) == SOCK_STREAM)
        file->type = FILE_STREAM_SOCKET;
    file->is_unix = text_after(protocol, "UNIX");
    file->has_failed = poll(&state, 1, 0) > 0 && state.revents & POLLHUP && state.revents & POLLERR;
    file->low_water = (uint64_t)read_option(socket, SO_RCVLOWAT, 1);
    file->receive_timeout_ns = read_timeout(socket, SO_RCVTIMEO);
    file->send_timeout_ns = read_timeout(socket, SO_SNDTIMEO);
}

/* A pseudo-terminal's master gives the settings of its slave, and itself reads raw. */
static void read_terminal(struct open_file *file, const struct statx *status, int terminal)
{
    enum { PTMX_MINOR = 2 };
    struct termios settings;
    if (status->stx_rdev_major == TTYAUX_MAJOR && status->stx_rdev_minor == PTMX_MINOR)
        return;
    if (tcgetattr(terminal, &settings) < 0) {
        file->receive_timeout_ns = TIMEOUT_UNKNOWN;
    } else if (!(settings.c_lflag & ICANON)) {
        file->low_water = settings.c_cc[VMIN];
        file->receive_timeout_ns = settings.c_cc[VTIME] * (SECOND_NS / 10);
    }
}

static bool read_status(const char *path, struct statx *status)
{
    return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, status) == 0;
}

static void recall_options(struct open_file *file, const struct statx *status)
{
    const struct open_file *known = map_get(&remembered, status->stx_ino);
    if (!known)
        return;
    file->low_water = known->low_water;
    file->receive_timeout_ns = known->receive_timeout_ns;
    file->send_timeout_ns = known->send_timeout_ns;
}

/* Opening a pseudo-terminal's slave once more changes nothing. */
static int reopen_terminal(const char *path, const struct statx *status)
{
    return status->stx_rdev_major - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT
               ? open(path, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)
               : -1;
}

struct open_file open_file_read(pid_t tid, int fd)
{
    struct open_file file = {.low_water = 1};
    struct statx status;
    const struct proc_path path = proc_fd_path(tid, "fd", fd);
    if (fd < 0 || !read_status(path.text, &status))
        return file;
    file.type = type_of(&status);
    struct fdinfo info;
    file.is_nonblocking = fdinfo_read(&info, tid, fd) && info.flags & O_NONBLOCK;
    if (file.type != FILE_MESSAGE_SOCKET && file.type != FILE_TERMINAL)
        return file;
    AUTO_CLOSE int copy = copy_descriptor(tid, fd, &status);
    if (file.type == FILE_TERMINAL) {
        copy = copy < 0 ? reopen_terminal(path.text, &status) : copy;
        read_terminal(&file, &status, copy);
    } else {
        read_socket(&file, path.text, copy);
        recall_options(&file, &status);
    }
    return file;
}

void open_file_remember(pid_t tid, int fd, const struct open_file *options)
{
    struct statx status;
    if (!read_status(proc_fd_path(tid, "fd", fd).text, &status))
        return;
    if (remembered.count >= MAX_REMEMBERED_SOCKETS)
        map_free_with(&remembered, free);
    union map_value *known = map_put(&remembered, status.stx_ino);
    free(known->pointer);
    known->pointer = alloc_copy(options, sizeof *options);
}
