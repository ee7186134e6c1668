#include "libcore/linux/proc/remote_memory.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "libcore/base/shortage.h"

size_t remote_read(pid_t tid, uint64_t address, void *out, size_t size)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the address is never used in this process */
    const struct iovec remote = {(void *)(uintptr_t)address, size};
    const ssize_t length = process_vm_readv(tid, &(struct iovec){out, size}, 1, &remote, 1, 0);
    shortage_note(length < 0 ? errno : 0);
    return (size_t)MAX(length, 0);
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
