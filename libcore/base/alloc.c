#include "libcore/base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Aborting, unlike exiting, works from any thread and runs the terminal's crash handler. */
static void *checked(void *memory)
{
    static const char message[] = "auscult: out of memory\n";
    if (memory)
        return memory;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

void *alloc_bytes(size_t size)
{
    return checked(malloc(MAX(size, 1)));
}

void *alloc_zeroed(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), size));
}

void *alloc_resize(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, MAX(count, 1), size));
}

void *alloc_copy(const void *memory, size_t size)
{
    void *copy = alloc_bytes(size);
    return size ? memcpy(copy, memory, size) : copy;
}

char *alloc_text(const char *text)
{
    return alloc_copy(text, strlen(text) + 1);
}

void free_indirect(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

void close_fd(int *fd)
{
    const int saved_errno = errno;
    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved_errno;
}

int copy_fd(int fd)
{
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int take_fd(int *fd)
{
    const int taken = *fd;
    *fd = -1;
    return taken;
}

int fd_of_bytes(const void *bytes, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("auscult", MFD_CLOEXEC);
    return fd >= 0 && write(fd, bytes, size) == (ssize_t)size ? take_fd(&fd) : -1;
}
