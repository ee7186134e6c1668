#pragma once

/* A file call with its arguments and result decoded. */

#include "libcore/base/buffer.h"
#include "libcore/data/event.h"

/* Its texts are borrowed from the event and from the `texts` given to file_call_decode(). */
struct file_call {
    int64_t time_ns, elapsed_ns, result;
    pid_t pid, tid;
    bool waited;
    struct syscall_name call;
    int error;             /* 0 for success */
    int64_t fd;            /* the one it was given, or else the one it opened; or -1 */
    int64_t bytes, offset; /* or -1 */
    const char *process_name;
    struct call_path paths[2];
    const char *flags;   /* like "O_RDWR|O_CREAT", or NULL */
    const char *details; /* error, descriptor, bytes, offset and flags in a few words */
    const char *files;   /* both paths, for people */
};

void file_call_decode(const struct event *event, struct file_call *call, struct buffer *texts);
/* A copy that owns its texts, to be released with free(). */
struct file_call *file_call_copy(const struct file_call *call);
