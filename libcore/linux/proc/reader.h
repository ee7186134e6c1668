#pragma once

/*
 * Reads files that can block for good, such as cmdline, maps or a file on a dead mount.
 *
 * Such a read may outlast SIGKILL, and a thread stuck in it would keep our whole process from
 * exiting. So a helper process does it (reader_helper.c). The helper is started at the first
 * request, and holds none of our descriptors, so one that is stuck keeps no pipe or terminal open.
 *
 * A request is one packet on a socket, and may name many files. Each file is answered in order, by
 * replies of which the last is marked (reader_wire.h). If the caller stops before the last file,
 * the helper is ended, so that no stale reply can be taken for the next request's.
 *
 * The timeout counts only time that the helper spends asleep since its last reply. A file that is
 * merely slow to produce, or a busy machine, is therefore not taken for a blocked read. At the
 * timeout, the helper's wait channel is noted as the cause, and it is killed and left behind.
 *
 * Running out of descriptors or memory, and a helper that cannot be started or is killed during a
 * read, are noted as shortages. A helper that is killed between reads is replaced.
 *
 * A reader belongs to one thread, which must not be the screen's.
 */

#include <sys/types.h>

#include "libcore/base/buffer.h"
#include "libcore/base/varint.h"
#include "libcore/linux/proc/remote_memory.h"
#include "libcore/linux/proc/wait.h"

/* With a limit up to this, a file is taken to come in one piece, as those of /proc do. */
enum { READER_SMALL_FILE = 8192 };

struct reader {
    int64_t timeout_ns; /* how long the helper may sleep; the owner sets it, and zeroes the rest */
    bool is_optional;   /* the owner may set it, if it says itself when no helper can be started */
    int64_t copy_deadline_ns; /* it may set this too: a copy that is under way then is given up */
    int start_errno;          /* why one could not, until the owner clears it */
    pid_t helper;
    int socket;
    size_t awaited;    /* files that have been asked for and have not come */
    bool is_streaming; /* one has come in part */
};

void reader_close(struct reader *reader);
/* Lets the helper end meanwhile, so that closing need not wait. Another read starts a new one. */
void reader_shutdown(struct reader *reader);
#define AUTO_READER CLEANUP(reader_close)

struct read_result {
    int error;                            /* an errno, or 0 */
    bool blocked;                         /* the deadline passed; `error` is ETIMEDOUT */
    bool is_partial;                      /* a gather could not have all its bytes */
    bool lacks_helper;                    /* none could be started */
    char wait_channel[WAIT_CHANNEL_SIZE]; /* where in the kernel it blocked, if that is known */
};

struct read_sink {
    /* The next piece of file `index`. */
    void (*data)(void *context, size_t index, const char *bytes, size_t size);
    /* Optional: file `index` is over. Returning false leaves the remaining files unread. */
    bool (*done)(void *context, size_t index, const struct read_result *result);
    void *context;
};

/* Reads up to `limit` bytes at `offset` of each file in turn. Returns the last one's result. */
struct read_result reader_read(struct reader *reader, const char *const *paths, size_t count,
                               uint64_t offset, uint64_t limit, struct read_sink sink);
/* The same for one file, which is appended to `out`. */
struct read_result reader_read_into(struct reader *reader, const char *path, uint64_t offset,
                                    uint64_t limit, struct buffer *out);

/*
 * Reads `size` bytes, 4096 at most, at each offset of a file of /proc, one after another into
 * `out`. Bytes that cannot be had are zero.
 */
struct read_result reader_gather(struct reader *reader, const char *path, const uint64_t *offsets,
                                 size_t count, size_t size, void *out);

/* As remote_read_many(). Once a read has blocked, the other ranges are left undone. */
struct read_result reader_read_memory(struct reader *reader, pid_t tid, struct read_request *ranges,
                                      size_t count);

/*
 * Opens a regular file, if it has this inode number (0 for any), and returns a descriptor that is
 * safe to read and close, or -1. From a network or FUSE mount that is a copy of `limit` bytes.
 */
int reader_open(struct reader *reader, const char *path, uint64_t inode, uint64_t limit,
                struct read_result *result);
/*
 * The same for the first of several paths that can be opened, in one request. Each ends in a NUL.
 * It leaves those that are still to be tried in `paths`.
 */
int reader_open_first(struct reader *reader, struct bytes *paths, uint64_t inode, uint64_t limit,
                      struct read_result *result);
bool reader_has_copied(int fd);

/* What a blocked read was waiting for, in words: "mmap lock", "exec lock"; NULL if unknown. */
const char *read_result_lock(const struct read_result *result);
