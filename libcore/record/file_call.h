#pragma once

/*
 * A system call with its arguments decoded. It means the same on any machine, so can be recorded.
 */

#include "libcore/record/call_path.h"
#include "libcore/record/stack.h"

/* A call can be in several classes. The numbers are part of the recording format. */
enum call_class {
    CLASS_FILESYS = 1 << 0,
    CLASS_PATHNAME = 1 << 1,
    CLASS_NETWORK = 1 << 2,
    CLASS_EXEC = 1 << 3,
    CLASS_DISKIO = 1 << 4,
};

/* What it points to is borrowed. A number that is unknown, or that it does not have, is -1. */
struct file_call {
    int64_t time_ns; /* since 1970 */
    int64_t pid, tid;
    const char *name, *process_name;
    int64_t classes; /* of enum call_class */

    bool blocked; /* it has not returned yet */
    bool has_result, waited;
    int64_t result;
    int64_t elapsed_ns;
    int64_t blocked_ns; /* how long at least, even if its start was not seen */

    int64_t fd;     /* the one it was given, or else the one it opened */
    int64_t new_fd; /* the one it opened, if it was given another */
    int64_t bytes, offset, length, mode, uid, gid, sector;
    const char *flags; /* like "O_RDWR|O_CREAT"; each of these is NULL if it has none */
    const char *address, *device;

    int64_t path_count; /* how many it has, known or not */
    struct call_path paths[SYSCALL_OPERANDS];
    const struct named_frame *frames; /* innermost first */
    size_t depth;
};

/* A call of which nothing is known, to start from. */
extern const struct file_call file_call_unknown;

/* 0 for a call that succeeded, or whose result is unknown. */
static inline int file_call_errno(const struct file_call *call)
{
    return call->has_result ? syscall_errno(call->result) : 0;
}
