#pragma once

/* Which mount a file is on, told from mountinfo and never by touching the file. */

#include <sys/sysmacros.h>
#include <sys/types.h>

#include "libcore/base/buffer.h"

struct mount_point {
    char path[4096], type[64];
    char root[4096];       /* which directory of its file system it shows */
    unsigned major, minor; /* of its device */
};

/* Parses the next mount in the text of a mountinfo, and moves past it. False at the end. */
bool mounts_next(const char **cursor, struct mount_point *mount);
/* From the text of a mountinfo, the mount that an absolute path is on. */
bool mounts_find(const char *mounts, const char *path, struct mount_point *mount);
/*
 * Turns a path from the root of a device's file system into one through a mount, if there is one.
 */
bool mounts_add_prefix(const char *mounts, dev_t device, struct buffer *path);

/* Zero is an empty one. It lasts as long as the process. */
struct mount_cache {
    struct {
        pid_t pid;
        int64_t read_ns;
        struct buffer text;
    } target, ours;
};

/* The same with a process's mounts, or else ours. Failing both, the path starts with "...". */
bool mount_cache_add_prefix(struct mount_cache *cache, pid_t pid, dev_t device,
                            struct buffer *path);

/* Inside the kernel a device number has 20 bits of minor. */
static inline dev_t device_from_kernel(uint64_t number)
{
    return makedev((unsigned)(number >> 20), (unsigned)number & 0xfffff);
}

/* Like "sda1", from the kernel's number. To be freed. */
char *block_device_name(uint64_t number);
