#pragma once

/* What /proc/PID/fdinfo says of a descriptor. The descriptor's file is not touched. */

#include <sys/types.h>

#include "libcore/base/vec.h"

struct fdinfo {
    uint64_t position, inode; /* 0 if unknown */
    int flags;                /* as for open(), with O_CLOEXEC */
    char text[4096];          /* for the lines that only some types of descriptor have */
};

/* On failure the numbers are 0 and the text is empty. */
bool fdinfo_read(struct fdinfo *info, pid_t tid, int fd);

/* A descriptor that an epoll instance watches, with what epoll_ctl() was given for it. */
struct epoll_target {
    int fd;
    uint64_t events, data;
};

typedef VEC(struct epoll_target) epoll_targets;

/* Appends those of an epoll descriptor. */
bool fdinfo_read_epoll(pid_t tid, int fd, epoll_targets *targets);
