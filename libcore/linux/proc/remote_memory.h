#pragma once

/*
 * Another process's memory, read without stopping it. A read waits for the target's mmap lock, so
 * this belongs on a worker's thread.
 */

#include <sys/types.h>

#include "libcore/linux/registers.h"

/* How many bytes could be read from the start of the range. */
size_t remote_read(pid_t tid, uint64_t address, void *out, size_t size);

struct read_request {
    uint64_t address;
    void *out;
    size_t size;
    bool is_done; /* the answer: all of it could be read */
};

/* Reads many ranges, in their order, with few system calls. */
void remote_read_many(pid_t tid, struct read_request *requests, size_t count);

/* Any other way to do the same. */
struct memory_source {
    size_t (*read)(void *context, pid_t tid, uint64_t address, void *out, size_t size);
    void *context;
    /* Optional: as remote_read_many(). */
    void (*read_many)(void *context, pid_t tid, struct read_request *requests, size_t count);
};

struct memory memory_of_copy(struct memory_copy *copy);

enum { REMOTE_WINDOW_SIZE = 16384 };

/* Live memory, read a window at a time as it is needed: an unwinder walks it upwards. */
struct remote_window {
    pid_t tid;
    struct memory_copy copy;
    char bytes[REMOTE_WINDOW_SIZE];
};

struct memory memory_of_thread(struct remote_window *window, pid_t tid);
