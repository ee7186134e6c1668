/* Messages to the user and the tool. All may be sent in a signal handler, or a vfork's child. */

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "libcore/preload/malloc/preload.h"

void message_print(const char *format, ...)
{
    const int saved_errno = errno;
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)snprintf(line, sizeof line, "mallocdebug: process %d: ", getpid());
    size += (size_t)vsnprintf(line + size, sizeof line - size, format, arguments);
    va_end(arguments);
    size = MIN(size, sizeof line - 1);
    line[size] = '\n';
    syscall(SYS_write, STDERR_FILENO, line, size + 1);
    errno = saved_errno;
}

/* Once the tool has gone anyone can take its socket's name, so we ask who has it. */
static bool connect_to_tool(int fd, bool is_ending)
{
    struct sockaddr_un address = {AF_UNIX};
    struct ucred peer;
    const size_t size = offsetof(struct sockaddr_un, sun_path) + 1 +
                        (size_t)snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
                                         ALLOC_LOG_SOCKET_FORMAT, settings.socket);
    long result;
    while ((result = syscall(SYS_connect, fd, &address, size)) < 0 && errno == EINTR)
        continue;
    if (result < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        peer.uid != settings.socket_owner)
        return false;
    /* Under Yama the tool's helpers need this, since they are not our ancestors. */
    if (is_ending)
        prctl(PR_SET_PTRACER, peer.pid);
    return true;
}

/* The limit on descriptors no longer matters to a process that is about to end. */
static int open_socket(bool is_ending)
{
    struct rlimit limit;
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd >= 0 || errno != EMFILE || !is_ending || getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return fd;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
}

/* The tool can always stop a thread in ppoll. For a read it has to be able to see the socket. */
static long await_answer(int fd, char *answer)
{
    if (syscall(SYS_ppoll, &(struct pollfd){.fd = fd, .events = POLLIN}, 1, NULL, NULL, 0) < 0 &&
        errno == EINTR)
        return -1;
    return syscall(SYS_read, fd, answer, 1);
}

bool message_send(struct alloc_log_message *message)
{
    const bool is_ending = alloc_log_reason_is_ending(message->reason);
    const int fd = open_socket(is_ending);
    long size = 0;
    char answer;
    message->password = settings.password;
    if (connect_to_tool(fd, is_ending) &&
        syscall(SYS_sendto, fd, message, sizeof *message, MSG_NOSIGNAL, NULL, 0) > 0)
        while ((size = await_answer(fd, &answer)) < 0 && errno == EINTR)
            continue;
    syscall(SYS_close, fd);
    return size > 0;
}

COLD void message_report(enum alloc_log_reason reason, uintptr_t address, uintptr_t block,
                         const struct caller *caller)
{
    static const char *const words[] = {
        [ALLOC_LOG_BAD_FREE] = "a free of what is no live block",
        [ALLOC_LOG_BAD_GUARD] = "a write beside a block",
        [ALLOC_LOG_BAD_ACCESS] = "an access beside a block, or to a freed one",
    };
    const struct alloc_log_stack *stack = caller ? stacks_find(caller) : NULL;
    struct alloc_log_message message = {.reason = reason,
                                        .address = address,
                                        .block = block,
                                        .stack = stack ? stack->heading.number : UINT32_MAX,
                                        .tid = gettid()};
    if (!message_send(&message) && reason != ALLOC_LOG_EXITING)
        message_print("%s, at %#lx; the tool that would say more is out of reach", words[reason],
                      address);
}
