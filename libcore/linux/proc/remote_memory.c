#include "libcore/linux/proc/remote_memory.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "libcore/base/shortage.h"

enum { MAX_RANGES_IN_CALL = 128 };

/* The kernel stops at the first byte that it cannot read. Returns how many came before it. */
static size_t read_ranges(pid_t tid, const struct read_request *requests, size_t count)
{
    struct iovec local[MAX_RANGES_IN_CALL], remote[MAX_RANGES_IN_CALL];
    for (size_t i = 0; i < count; i++) {
        local[i] = (struct iovec){requests[i].out, requests[i].size};
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the address is never used in this process */
        remote[i] = (struct iovec){(void *)(uintptr_t)requests[i].address, requests[i].size};
    }
    const ssize_t length = process_vm_readv(tid, local, count, remote, count, 0);
    shortage_note(length < 0 ? errno : 0);
    return (size_t)MAX(length, 0);
}

size_t remote_read(pid_t tid, uint64_t address, void *out, size_t size)
{
    return read_ranges(tid, &(struct read_request){.address = address, .out = out, .size = size},
                       1);
}

void remote_read_many(pid_t tid, struct read_request *requests, size_t count)
{
    for (size_t next = 0; next < count;) {
        const size_t end = MIN(count, next + MAX_RANGES_IN_CALL);
        size_t length = read_ranges(tid, requests + next, end - next);
        for (; next < end && requests[next].size <= length; next++) {
            length -= requests[next].size;
            requests[next].is_done = true;
        }
        if (next < end)
            requests[next++].is_done = false;
    }
}

static bool read_copy(void *context, uint64_t address, void *out, size_t size)
{
    const struct memory_copy *copy = context;
    const uint64_t offset = address - copy->address;
    if (offset > copy->size || size > copy->size - offset)
        return false;
    memcpy(out, copy->bytes + offset, size);
    return true;
}

struct memory memory_of_copy(struct memory_copy *copy)
{
    return (struct memory){read_copy, copy};
}

static bool read_window(void *context, uint64_t address, void *out, size_t size)
{
    /* Saved registers lie just below the return address, which may be what is read first. */
    enum { ALIGNMENT = 1024 };
    struct remote_window *window = context;
    if (read_copy(&window->copy, address, out, size))
        return true;
    window->copy.address = address & ~(uint64_t)(ALIGNMENT - 1);
    window->copy.size =
        remote_read(window->tid, window->copy.address, window->bytes, sizeof window->bytes);
    return read_copy(&window->copy, address, out, size);
}

struct memory memory_of_thread(struct remote_window *window, pid_t tid)
{
    window->tid = tid;
    window->copy = (struct memory_copy){.bytes = window->bytes};
    return (struct memory){read_window, window};
}
