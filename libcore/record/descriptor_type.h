#pragma once

/* What a descriptor refers to, told from its name: a link in /proc/PID/fd, or the path of a call.
 */

#include <string.h>

#include "libcore/base/macros.h"

enum descriptor_type {
    DESCRIPTOR_UNKNOWN, /* its link could not be read */
    DESCRIPTOR_PATH,    /* a file, a directory, a device or a named pipe */
    DESCRIPTOR_PIPE,
    DESCRIPTOR_SOCKET,
    DESCRIPTOR_EPOLL,
    DESCRIPTOR_EVENTFD,
    DESCRIPTOR_TIMERFD,
    DESCRIPTOR_SIGNALFD,
    DESCRIPTOR_INOTIFY,
    DESCRIPTOR_FANOTIFY,
    DESCRIPTOR_ANON_INODE, /* any other, such as an io_uring */
    DESCRIPTOR_OTHER,      /* such as a namespace */
};

/* `name` is like "/etc/passwd" or "pipe:[7]", or NULL. It is inline since tracers ask per call. */
static inline enum descriptor_type descriptor_type_of(const char *name)
{
    static const struct {
        const char *prefix;
        enum descriptor_type type;
    } types[] = {
        {"socket:[", DESCRIPTOR_SOCKET},
        {"pipe:[", DESCRIPTOR_PIPE},
        {"anon_inode:[eventpoll]", DESCRIPTOR_EPOLL},
        {"anon_inode:[eventfd]", DESCRIPTOR_EVENTFD},
        {"anon_inode:[timerfd]", DESCRIPTOR_TIMERFD},
        {"anon_inode:[signalfd]", DESCRIPTOR_SIGNALFD},
        {"anon_inode:inotify", DESCRIPTOR_INOTIFY},
        {"anon_inode:[fanotify]", DESCRIPTOR_FANOTIFY},
        {"anon_inode:", DESCRIPTOR_ANON_INODE},
    };
    if (!name || *name == '/')
        return name ? DESCRIPTOR_PATH : DESCRIPTOR_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (*name == *types[i].prefix &&
            strncmp(name, types[i].prefix, strlen(types[i].prefix)) == 0)
            return types[i].type;
    return DESCRIPTOR_OTHER;
}
