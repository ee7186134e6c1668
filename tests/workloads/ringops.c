/*
 * ringops [DIRECTORY]: opens, writes, syncs, reads, renames, closes and removes the file "ringed"
 * through io_uring alone; the read is of a registered file. It ends with status 77 if it cannot
 * have a ring. Given a directory, it then syncs that every 10 ms for ever, which takes a thread of
 * the kernel's. Given --multishot, it only polls a pipe that has data, by a multishot operation.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ENTRIES = 4, NO_RING = 77 };

static struct io_uring_params layout;
static int ring;
static char *queues;
static struct io_uring_sqe *submissions;

static unsigned *word(unsigned offset)
{
    return (unsigned *)(queues + offset);
}

static int perform(struct io_uring_sqe submission)
{
    const unsigned count = *word(layout.sq_off.tail), slot = count % ENTRIES;
    submission.user_data = count;
    submissions[slot] = submission;
    word(layout.sq_off.array)[slot] = slot;
    __atomic_store_n(word(layout.sq_off.tail), count + 1, __ATOMIC_RELEASE);
    if (syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) < 0)
        err(1, "io_uring_enter");
    const struct io_uring_cqe *completions = (const void *)(queues + layout.cq_off.cqes);
    const int result = completions[count % layout.cq_entries].res;
    __atomic_store_n(word(layout.cq_off.head), count + 1, __ATOMIC_RELEASE);
    return result;
}

static void *map(size_t size, off_t offset)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring, offset);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

#define DO(operation, ...)                                                                         \
    perform((struct io_uring_sqe){.opcode = IORING_OP_##operation, __VA_ARGS__})

int main(int argc, char **argv)
{
    char name[] = "ringed", other[] = "renamed", text[] = "some text";
    ring = (int)syscall(SYS_io_uring_setup, ENTRIES, &layout);
    if (ring < 0)
        return NO_RING;
    queues = map(layout.cq_off.cqes + 4096, IORING_OFF_SQ_RING);
    submissions = map(ENTRIES * sizeof *submissions, IORING_OFF_SQES);

    int ends[2];
    if (argc > 1 && strcmp(argv[1], "--multishot") == 0)
        return pipe(ends) < 0 || write(ends[1], text, 1) != 1 ||
               DO(POLL_ADD, .fd = ends[0], .len = IORING_POLL_ADD_MULTI, .poll32_events = POLLIN) <
                   0;

    const int fd = DO(OPENAT, .fd = AT_FDCWD, .addr = (uintptr_t)name, .len = 0600,
                      .open_flags = O_RDWR | O_CREAT);
    DO(WRITE, .fd = fd, .addr = (uintptr_t)text, .len = 9, .off = 100);
    DO(FSYNC, .fd = fd);
    syscall(SYS_io_uring_register, ring, IORING_REGISTER_FILES, &fd, 1);
    DO(READ, .flags = IOSQE_FIXED_FILE, .fd = 0, .addr = (uintptr_t)text, .len = 4, .off = 105);
    DO(RENAMEAT, .fd = AT_FDCWD, .addr = (uintptr_t)name, .len = AT_FDCWD, .off = (uintptr_t)other);
    DO(CLOSE, .fd = fd);
    DO(UNLINKAT, .fd = AT_FDCWD, .addr = (uintptr_t)name);
    if (argc == 1)
        return fd < 0;
    for (const int directory = open(argv[1], O_RDONLY);; usleep(10000))
        DO(FSYNC, .fd = directory);
}
