#pragma once

/* What decides how a transfer on another process's descriptor waits, and when it returns. */

#include <sys/types.h>

#include "libcore/base/macros.h"

enum file_type {
    FILE_OTHER,
    FILE_REGULAR,
    FILE_PIPE,
    FILE_STREAM_SOCKET,
    FILE_MESSAGE_SOCKET,
    FILE_TERMINAL,
    FILE_MEMORY_DEVICE, /* like /dev/zero and /dev/urandom, which never wait */
    FILE_EVENTS,        /* like an eventfd, a timerfd or inotify */
};

enum { TIMEOUT_UNKNOWN = -1 };

struct open_file {
    enum file_type type;
    bool is_nonblocking, is_unix;
    bool has_failed;    /* a socket with an error that the program has yet to hear of */
    uint64_t low_water; /* SO_RCVLOWAT or VMIN: how many bytes a read waits for */
    /* Each is 0 for none, or TIMEOUT_UNKNOWN. For a terminal the first is VTIME. */
    int64_t receive_timeout_ns, send_timeout_ns;
};

/* It touches no file system, so a dead mount does not hold it up. */
struct open_file open_file_read(pid_t tid, int fd);

/* Whether the kernel lets us ask another process's socket for its options. */
bool open_file_can_ask(void);
/* Where it does not, this keeps the options that the process was seen to set. */
void open_file_remember(pid_t tid, int fd, const struct open_file *options);
