#pragma once

/*
 * Reads that can block for good, with a deadline.
 *
 * A helper process does them. It holds none of our descriptors, and is killed and replaced when it
 * sleeps for too long without progress. A helper that is working is never given up on, so a file
 * that is merely slow to produce is not taken for a blocked one.
 *
 * Running out of descriptors or memory, and a helper that cannot be started or is killed during a
 * read, are noted as shortages. A helper that is killed between reads is replaced.
 *
 * A reader belongs to one thread, which must not be the screen's.
 */

#include <sys/types.h>

#include "libcore/base/buffer.h"
#include "libcore/linux/proc/wait.h"

/* With a limit up to this, a file is taken to come in one piece, as those of /proc do. */
enum { READER_SMALL_FILE = 8192 };

struct reader {
    int64_t timeout_ns; /* how long the helper may sleep; the owner sets it, and zeroes the rest */
    bool is_optional;   /* the owner may set it, if it says itself when no helper can be started */
    int start_errno;    /* why one could not, until the owner clears it */
    pid_t helper;
    int socket;
    size_t awaited;    /* files that have been asked for and have not come */
    bool is_streaming; /* one has come in part */
};

void reader_close(struct reader *reader);
/* Lets the helper end meanwhile, so that closing need not wait. Another read starts a new one. */
void reader_dismiss(struct reader *reader);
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
/* The same for one file. */
static inline struct read_result reader_read_at(struct reader *reader, const char *path,
                                                uint64_t offset, uint64_t limit,
                                                struct read_sink sink)
{
    return reader_read(reader, &path, 1, offset, limit, sink);
}

void read_into_buffer(void *buffer, size_t index, const char *bytes, size_t size);
/* The same for one file, which is appended to `out`. */
struct read_result reader_read_into(struct reader *reader, const char *path, uint64_t offset,
                                    uint64_t limit, struct buffer *out);

/*
 * Reads `size` bytes, 4096 at most, at each offset of a file of /proc, one after another into
 * `out`. Bytes that cannot be had are zero.
 */
struct read_result reader_gather(struct reader *reader, const char *path, const uint64_t *offsets,
                                 size_t count, size_t size, void *out);

/*
 * Opens a regular file, if it has this inode number (0 for any), and returns a descriptor that is
 * safe to read and close, or -1. From a network or FUSE mount that is a copy of `limit` bytes.
 */
int reader_open(struct reader *reader, const char *path, uint64_t inode, uint64_t limit,
                struct read_result *result);
bool reader_has_copied(int fd);

/* What a blocked read was waiting for, in words: "mmap lock", "exec lock"; NULL if unknown. */
const char *read_result_lock(const struct read_result *result);
