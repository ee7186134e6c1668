#pragma once

/*
 * What passes between a reader and its helper process, a packet at a time. Only reader.c and
 * reader_helper.c include this.
 */

#include "libcore/linux/proc/reader.h"

enum { READER_PAYLOAD_SIZE = 32768, READER_MAX_PIECES = 2048, READER_MAX_RANGES = 128 };

enum reader_operation { READER_READ, READER_OPEN, READER_GATHER, READER_MEMORY };

struct reader_request {
    enum reader_operation operation;
    uint64_t offset, limit, inode;
    /* The packet ends after the last path, offset or range. */
    union {
        char paths[READER_PAYLOAD_SIZE]; /* each with its NUL */
        struct {
            char path[128];
            uint64_t offsets[READER_MAX_PIECES];
        } gather;
        /* The reply has each range's bytes, and then a bool for each that says if it was read. */
        struct {
            pid_t tid;
            struct read_request ranges[READER_MAX_RANGES]; /* without `out` */
        } memory;
    };
};

/*
 * Each path of a read gets any number of replies, the final one marked. An open stops at the first
 * path that can be opened. Its final reply has the descriptor, and how many bytes of paths it used.
 */
struct reader_reply {
    int error;
    bool final, is_partial;
    char data[READER_PAYLOAD_SIZE];
};

/* The helper's whole life. It may be the child of a threaded process, so it never allocates. */
_Noreturn void reader_helper_main(int socket);
