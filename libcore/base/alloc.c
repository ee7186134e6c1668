#include "libcore/base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libcore/base/shortage.h"

enum { RESERVE_SIZE = 16 << 20 };

static void (*on_failure)(void) = abort;
static void *reserve;

void alloc_on_failure(void (*end_process)(void))
{
    on_failure = end_process;
}

/* It is never touched, so it counts only against the limits that make malloc fail. */
void alloc_keep_reserve(void)
{
    const int saved_errno = errno;
    if (__atomic_load_n(&reserve, __ATOMIC_RELAXED) || shortage_noted())
        return;
    void *pages =
        mmap(NULL, RESERVE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    __atomic_store_n(&reserve, pages == MAP_FAILED ? NULL : pages, __ATOMIC_RELAXED);
    errno = saved_errno;
}

void alloc_make_room(void)
{
    void *pages = __atomic_exchange_n(&reserve, NULL, __ATOMIC_RELAXED);
    shortage_note(ENOMEM);
    if (!pages)
        on_failure();
    munmap(pages, RESERVE_SIZE);
}

bool alloc_make_room_for(size_t count, size_t size)
{
    uint32_t total;
    /* A library's constructor runs before there is a good way to end. */
    if (__builtin_mul_overflow(count, size, &total) || !total || on_failure == abort)
        return false;
    alloc_make_room();
    return true;
}

void *alloc_bytes(size_t size)
{
    void *memory;
    while (!(memory = malloc(MAX(size, 1))))
        alloc_make_room();
    return memory;
}

void *alloc_zeroed(size_t count, size_t size)
{
    void *memory;
    while (!(memory = calloc(MAX(count, 1), size)))
        alloc_make_room();
    return memory;
}

void *alloc_resize(void *memory, size_t count, size_t size)
{
    void *resized;
    while (!(resized = reallocarray(memory, MAX(count, 1), size)))
        alloc_make_room();
    return resized;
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
    return fd < 0 ? -1 : shortage_check(fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

int take_fd(int *fd)
{
    const int taken = *fd;
    *fd = -1;
    return taken;
}

int fd_of_bytes(const void *bytes, size_t size)
{
    AUTO_CLOSE int fd = shortage_check(memfd_create("auscult", MFD_CLOEXEC));
    return fd >= 0 && write(fd, bytes, size) == (ssize_t)size ? take_fd(&fd) : -1;
}
