/*
 * menagerie: has one region of each kind, and prints "is NAME ADDRESS [TID]" for each, "sharer PID"
 * for a child that shares some of them, and "ready PID". Then each SIGUSR1 makes it change, and
 * print "changed": 24 MiB appear, 16 MiB go, `growing` gains 8 MiB, and `shrinking` loses 4 MiB.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
enum { RW = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static const char constant[] = "a constant";
static const char *const relocated[] = {constant};
static int counters[4] = {1};
static char zeros[MIB];
static sem_t started;
static size_t page;

static void *tell(const char *name, const void *address)
{
    static const void *volatile kept;
    kept = address;
    if (!address || address == MAP_FAILED)
        err(1, "%s", name);
    printf("is %s %p %d\n", name, address, gettid());
    return (void *)kept;
}

/* Between two holes, so that the kernel merges it with nothing. */
static char *map_apart(const char *name, size_t size, int protection)
{
    char *room = mmap(NULL, size + 2 * page, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return tell(name, mmap(room + page, size, protection, PRIVATE | MAP_FIXED, -1, 0));
}

static void *inhabit(void *name)
{
    char arena[32];
    pthread_setname_np(pthread_self(), name);
    snprintf(arena, sizeof arena, "%s-arena", (char *)name);
    tell(name, arena);
    tell(arena, malloc(100));
    sem_post(&started);
    for (const int spins = strcmp(name, "spinner") == 0;;)
        if (!spins)
            pause();
    return NULL;
}

static void start_thread(const char *name, size_t guard_size)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setguardsize(&attributes, guard_size);
    if (pthread_create(&thread, &attributes, inhabit, (void *)name) != 0)
        errx(1, "no thread");
    sem_wait(&started);
}

static void *map_file(const char *name, int fd, int flags, off_t offset)
{
    if (ftruncate(fd, 4 * (off_t)page) < 0)
        err(1, "%s", name);
    return memset(tell(name, mmap(NULL, page, RW, flags, fd, offset)), 'x', page);
}

static void share(void)
{
    char name[64];
    snprintf(name, sizeof name, "/menagerie-%d-%lx", getpid(), (unsigned long)name);
    map_file("posix", shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600), MAP_SHARED, 0);
    shm_unlink(name);
    const int segment = shmget(IPC_PRIVATE, page, 0600), memfd = memfd_create("scratch", 0);
    tell("sysv", shmat(segment, NULL, 0));
    shmctl(segment, IPC_RMID, NULL);
    map_file("memfd", memfd, MAP_SHARED, 0);
    fflush(stdout);
    const pid_t parent = getpid(), child = fork();
    if (child == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
        pause();
    if (child == 0)
        _exit(0);
    printf("sharer %d\n", child);
    map_file("unshared", memfd, MAP_SHARED, 2 * (off_t)page);
}

static void map_the_rest(void)
{
    const int kept = open("kept", O_RDWR | O_CREAT, 0600),
              lost = open("lost", O_RDWR | O_CREAT, 0600);
    map_file("file", kept, MAP_PRIVATE, 0);
    map_file("deleted", lost, MAP_SHARED, 0);
    unlink("lost");
    tell("read-only", mmap(NULL, page, PROT_READ, MAP_SHARED, open("kept", O_RDONLY), 0));
    map_apart("jit", page, RW | PROT_EXEC);
    map_apart("reserved", MIB, PROT_NONE);
    memset(map_apart("anonymous", MIB, RW), 2, MIB);

    /* Every second page has a text, and the rest are untouched. */
    char *striped = map_apart("striped", 8 * page, RW);
    for (size_t i = 0; i < 8; i += 2)
        snprintf(striped + i * page, page, "page %zu\033[31m", i);

    char *named = map_apart("maybe-named", page, RW);
    if (prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME, named, page, "label") == 0)
        tell("named", named);
    char *huge = mmap(NULL, 2 * MIB, RW, PRIVATE | MAP_HUGETLB, -1, 0);
    if (huge != MAP_FAILED)
        memset(tell("hugetlb", huge), 1, page);
    char *transparent = map_apart("transparent", 4 * MIB, RW);
    madvise(transparent, 4 * MIB, MADV_HUGEPAGE);
    memset(transparent, 1, 4 * MIB);
    char *twins = map_apart("twins", 2 * page, PROT_READ);
    madvise(twins, page, MADV_DONTDUMP);
    munmap(tell("gap", map_apart("holed", 3 * page, RW) + page), page);
}

/* The kernel puts the second just below the first, and then the mapping below both. */
static void allocate(void)
{
    tell("heap", malloc(100));
    memset(tell("large", malloc(40 * MIB)), 1, MIB);
    tell("aligned", aligned_alloc(page, 33 * MIB));
    char *below = mmap(NULL, 3 * MIB, RW, PRIVATE, -1, 0);
    memset(below, 1, 3 * MIB);
}

int main(void)
{
    sigset_t orders;
    sigemptyset(&orders);
    sigaddset(&orders, SIGUSR1);
    sigprocmask(SIG_BLOCK, &orders, NULL);
    page = (size_t)getpagesize();
    sem_init(&started, 0, 0);
    tell("text", (void *)main);
    tell("rodata", constant);
    tell("relro", relocated);
    tell("data", &counters[2]);
    tell("bss", zeros + MIB / 2);
    tell("main", &orders);
    share();
    allocate();
    map_the_rest();
    start_thread("sleeper", page);
    start_thread("spinner", page);
    start_thread("unguarded", 0);
    start_thread("unguarded-2", 0);

    char *going = memset(map_apart("going", 16 * MIB, RW), 1, 16 * MIB);
    char *growing = map_apart("growing", 8 * MIB, RW);
    char *shrinking = memset(map_apart("shrinking", 4 * MIB, RW), 1, 4 * MIB);
    printf("ready %d\n", getpid());
    for (int signal; fflush(stdout) == 0 && sigwait(&orders, &signal) == 0; puts("changed")) {
        memset(map_apart("appearing", 24 * MIB, RW), 1, 24 * MIB);
        munmap(going, 16 * MIB);
        memset(growing, 1, 8 * MIB);
        madvise(shrinking, 4 * MIB, MADV_DONTNEED);
    }
    return 0;
}
