/*
 * hoard MODE [ARG]...: heaps whose contents are known. Each prints "ready PID" and then waits.
 *
 *   random THREADS  every way to allocate and free, with nothing leaked; prints mallinfo's figures
 *   churn THREADS   threads that never stop allocating, and leak nothing
 *   list BLOCKS     one long list from a global; prints the "last" block
 *   places          a block that only a register, a stack, mapped memory and so on points to; and
 *                   one that a thread lost before it ended
 *   disguised       blocks whose only pointer is tagged, just past the end, not aligned, or in the
 *                   kernel; prints the "polled" one. Nothing is leaked
 *   forgotten       loses 3 blocks of 100 bytes, whose addresses are left in freed memory
 *   remapped        has 3 mapped blocks that realloc has resized often
 *   grow            adds 100 blocks of 1000 bytes, and a string, at each SIGUSR1
 *   peak            has had 3,000,000 bytes for a while; prints an address that was "reused"
 *   overlap         has had a large block and a small one at a "shared" address, in turn
 *   blocked         is in the middle of a write to a full pipe
 *   corrupt HOW     size, cache, loop, links or top; prints the "damaged" address
 *   misleading      has guard pages in blocks, data that looks like malloc's, and a coroutine
 *                   on a local array; nothing is leaked
 *   sbrk            has moved the break itself
 *   pairs N THREADS times N pairs of malloc and free at a depth of 16 frames, and exits
 */
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/workloads/named.h"

/* NOLINTBEGIN(clang-analyzer-unix.Malloc,performance-no-int-to-ptr): it leaks and misuses on
 * purpose */
enum { MAX_THREADS = 64, SLOTS = 3000 };

static void *volatile slots[MAX_THREADS][SLOTS];
static pthread_barrier_t barrier;
static const char *argument;

NAMED static void *filled(size_t size)
{
    return memset(malloc(size), 0x11, size);
}

static void be_ready(void)
{
    wipe_stack();
    printf("ready %d\n", getpid());
}

static long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static void start_threads(long count, void *(*body)(void *))
{
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, (unsigned)count + 1);
    for (long i = 1; i <= count; i++)
        pthread_create(&thread, NULL, body, (void *)i);
}

static void shuffle(long row, unsigned *seed)
{
    void *volatile *slot = &slots[row][rand_r(seed) % SLOTS];
    const int choice = rand_r(seed) % 200;
    const size_t size = 1 + (size_t)rand_r(seed) % (choice % 50 == 0 ? 400000
                                                    : choice % 5     ? 150
                                                                     : 3000);
    if (choice < 30) {
        *slot = realloc(*slot, size);
        return;
    }
    free(*slot);
    *slot = NULL;
    if (choice < 60)
        *slot = memalign((size_t)32 << rand_r(seed) % 9, size);
    else if (choice < 150)
        *slot = choice % 2 ? calloc(1, size) : malloc(size);
}

/* The first thread takes more than one heap of an arena holds. */
static void *shuffle_a_while(void *row)
{
    unsigned seed = (unsigned)(long)row;
    for (int i = 0; row == (void *)1 && i < 1500; i++)
        slots[MAX_THREADS - 1][i] = malloc(100000);
    for (int i = 0; i < 30000; i++)
        shuffle((long)row, &seed);
    pthread_barrier_wait(&barrier);
    while (row)
        pause();
    return NULL;
}

static void mode_random(void)
{
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    start_threads(number(argument), shuffle_a_while);
    shuffle_a_while(NULL);
#if __GLIBC_PREREQ(2, 33)
    const struct mallinfo2 info = mallinfo2();
#else
    const struct mallinfo info = mallinfo();
#endif
    printf("mallinfo {\"system\":%zu,\"used\":%zu,\"free\":%zu,\"fast\":%zu,\"fast_blocks\":%zu,"
           "\"mapped\":%zu,\"mapped_blocks\":%zu}\n",
           (size_t)info.arena, (size_t)info.uordblks, (size_t)info.fordblks, (size_t)info.fsmblks,
           (size_t)info.smblks, (size_t)info.hblkhd, (size_t)info.hblks);
}

static void *shuffle_for_ever(void *row)
{
    for (unsigned seed = (unsigned)(long)row;;)
        shuffle((long)row, &seed);
    return NULL;
}

static void mode_churn(void)
{
    start_threads(number(argument), shuffle_for_ever);
}

static void mode_list(void)
{
    for (long i = number(argument); i > 0; i--) {
        void **node = filled(24);
        if (!(*node = slots[0][0]))
            printf("last %p\n", (void *)node);
        slots[0][0] = node;
    }
}

static void *keep_in_register(void *unused)
{
    void *block = filled(101);
    wipe_stack();
    pthread_barrier_wait(&barrier);
    while (!unused)
        __asm__ volatile("" : "+r"(block));
    return NULL;
}

static void *keep_on_stack(void *unused)
{
    static _Thread_local void *volatile local;
    void *volatile block = filled(202);
    local = filled(303);
    printf("stacked %p\n", block);
    pthread_barrier_wait(&barrier);
    while (!unused)
        pause();
    return local;
}

static void *lose_and_end(void *unused)
{
    void *volatile copies[512];
    copies[0] = strcpy(filled(40), "lost by a thread\033[31m that has ended"); /* NOLINT */
    for (size_t i = 1; i < 512; i++)
        copies[i] = copies[0];
    return unused;
}

static void mode_places(void)
{
    const size_t size = (size_t)getpagesize();
    pthread_t thread;
    void **sealed = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void **shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    void **large = slots[0][0] = malloc(1 << 20);
    *sealed = filled(404);
    mprotect(sealed, size, PROT_READ);
    *shared = filled(505);
    large[70000] = filled(606);
    slots[0][1] = malloc(0); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
    pthread_barrier_init(&barrier, NULL, 3);
    pthread_create(&thread, NULL, keep_in_register, NULL);
    pthread_create(&thread, NULL, keep_on_stack, NULL);
    pthread_barrier_wait(&barrier);
    pthread_create(&thread, NULL, lose_and_end, NULL);
    pthread_join(thread, NULL);
}

static void *keep_disguised(void *unused)
{
    static volatile struct __attribute__((packed, aligned(8))) {
        char flag;
        void *pointer;
    } packed __attribute__((used));
    static const uint64_t tags[] = {0x5aUL << 56, 0xfffcUL << 48, 1UL << 63};
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = filled(64)};
    struct sigevent notice = {.sigev_notify = SIGEV_NONE, .sigev_value.sival_ptr = filled(64)};
    for (size_t i = 0; i < sizeof tags / sizeof *tags; i++)
        slots[0][i] = (void *)((uintptr_t)filled(64) | tags[i]);
    slots[1][0] = (char *)filled(40) + 40;
    slots[1][1] = (char *)filled(64) + 64;
    packed.pointer = filled(64);
    printf("polled %p\n", event.data.ptr);
    epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, eventfd(0, 0), &event);
    syscall(SYS_timer_create, CLOCK_MONOTONIC, &notice, &(int){0});
    return unused;
}

/* A thread that has ended leaves no copy in a register or a frame. */
static void run_in_thread(void *(*body)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
    pthread_join(thread, NULL);
}

static void mode_disguised(void)
{
    run_in_thread(keep_disguised);
}

static void *forget(void *unused)
{
    void *volatile *small = filled(400), *volatile *large = filled(100000);
    void *volatile *moved = filled(3000);
    small[30] = filled(100);
    large[6000] = filled(100);
    moved[200] = filled(100);
    moved = slots[0][0] = realloc((void *)moved, 9000);
    moved[200] = NULL;
    free((void *)small);
    free((void *)large);
    return unused;
}

static void mode_forgotten(void)
{
    run_in_thread(forget);
}

static void mode_remapped(void)
{
    slots[0][0] = aligned_alloc(32, 1 << 20);
    slots[0][1] = aligned_alloc(8192, 1 << 20);
    for (size_t i = 0; i < 900; i++)
        slots[0][i % 3] = realloc(slots[0][i % 3], (1 + i % 2) << 20);
}

NAMED static void grow_once(long round)
{
    for (int i = 0; i < 100; i++)
        slots[round % MAX_THREADS][i] = filled(1000);
    slots[round % MAX_THREADS][100] = strdup("a text that came with the growth");
}

NAMED static void mode_grow(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    slots[0][0] = filled(50000);
    be_ready();
    for (long round = 1; sigwaitinfo(&signals, NULL) > 0; round++) {
        grow_once(round);
        printf("grown %ld\n", round);
    }
}

NAMED static void for_a_while(void)
{
    for (int i = 0; i < 30; i++)
        slots[1][i] = filled(100000);
    for (int i = 0; i < 30; i++)
        free(slots[1][i]);
}

NAMED static void first_owner(void)
{
    free(slots[0][0] = filled(72));
    slots[0][0] = NULL;
}

NAMED static void mode_peak(void)
{
    for_a_while();
    for (int i = 0; i < 1000; i++)
        slots[2][i] = filled(10);
    slots[3][0] = filled(50000);
    first_owner();
    /* These push its block out of mallocdebug's quarantine. */
    for (int i = 0; i < 16; i++)
        free(slots[0][1] = malloc(200));
    printf("reused %p\n", slots[0][0] = reallocarray(NULL, 1, 72));
    slots[0][1] = realloc(slots[0][0], (size_t)1 << 46);
}

static void mode_overlap(void)
{
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
    for (int i = 0; i < 100; i++) {
        free(slots[0][0] = malloc(3 << 20));
        slots[0][1] = malloc(2 << 20);
        free(slots[0][2] = malloc(50000));
        free(slots[0][1]);
    }
    printf("shared %p\n", slots[0][2]);
}

static void mode_blocked(void)
{
    static char bytes[1 << 20];
    int ends[2];
    be_ready();
    if (pipe(ends) == 0)
        printf("cut short at %zd\n", write(ends[1], bytes, sizeof bytes));
}

NAMED static void poke(void *place, size_t index, uintptr_t value)
{
    ((uintptr_t *)place)[index] = value;
    printf("damaged %p\n", (void *)((uintptr_t *)place + index));
}

NAMED static void release(void *block)
{
    free(block);
}

static void mode_corrupt(void)
{
    uintptr_t *small = filled(24), *other = filled(24), *large = filled(2008), *last = filled(5000);
    if (strcmp(argument, "size") == 0) {
        poke(small, 3, 0x4141414141414141);
    } else if (strcmp(argument, "cache") == 0) {
        release(small), release(other), poke(other, 0, 0x4141414141414140);
    } else if (strcmp(argument, "loop") == 0) {
        release(small), release(other), poke(small, 0, (uintptr_t)other ^ (uintptr_t)small >> 12);
    } else if (strcmp(argument, "links") == 0) {
        release(large), poke(large, 0, 0x4141414141414140);
    } else {
        poke(last, 625, UINTPTR_MAX);
    }
}

static void rest(void)
{
    for (be_ready();;)
        pause();
}

NAMED static void *resume_below(ucontext_t *coroutine)
{
    void *volatile kept[64] = {filled(77)};
    ucontext_t here;
    swapcontext(&here, coroutine);
    return kept[0];
}

static void mode_misleading(void)
{
    const size_t page = (size_t)getpagesize();
    uintptr_t *like_cache = slots[0][0] = calloc(1, 640);
    uintptr_t *like_chunk =
        mmap(NULL, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char stack[65536] = "";
    ucontext_t coroutine;
    like_cache[0] = 1;
    like_cache[16] = (uintptr_t)strdup("no cached block");
    like_chunk[1] = 2 * page + 2;
    mprotect(slots[0][1] = aligned_alloc(page, 2 * page), page, PROT_NONE);
    mprotect(slots[0][2] = aligned_alloc(page, 1 << 20), page, PROT_NONE);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&coroutine, rest, 0);
    slots[0][3] = resume_below(&coroutine);
}

static void mode_sbrk(void)
{
    slots[0][0] = filled(100);
    slots[0][1] = sbrk(8192);
    for (int i = 2; i < 20; i++)
        slots[0][i] = filled(50000);
}

static long pair_count;

NAMED static void churn(int depth)
{
    if (depth > 1)
        churn(depth - 1);
    for (long i = 0; depth == 1 && i < pair_count; i++)
        free(filled(1024 + (size_t)(i % 16) * 16));
    slots[0][0] = NULL;
}

static void *make_pairs(void *unused)
{
    churn(12);
    pthread_barrier_wait(&barrier);
    return unused;
}

static int time_pairs(long threads)
{
    struct timespec from, to;
    clock_gettime(CLOCK_MONOTONIC, &from);
    start_threads(threads - 1, make_pairs);
    make_pairs(NULL);
    clock_gettime(CLOCK_MONOTONIC, &to);
    printf("ns_per_pair %.1f\n",
           ((double)(to.tv_sec - from.tv_sec) * 1e9 + (double)(to.tv_nsec - from.tv_nsec)) /
               (double)pair_count);
    return 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"random", mode_random},         {"churn", mode_churn},      {"list", mode_list},
        {"places", mode_places},         {"grow", mode_grow},        {"peak", mode_peak},
        {"blocked", mode_blocked},       {"corrupt", mode_corrupt},  {"sbrk", mode_sbrk},
        {"misleading", mode_misleading}, {"overlap", mode_overlap},  {"disguised", mode_disguised},
        {"forgotten", mode_forgotten},   {"remapped", mode_remapped}};
    static char output[BUFSIZ];
    setvbuf(stdout, output, _IOLBF, sizeof output);
    argument = argc > 2 ? argv[2] : "0";
    if (argc == 4 && strcmp(argv[1], "pairs") == 0) {
        pair_count = number(argument);
        return time_pairs(number(argv[3]));
    }
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) != 0)
            continue;
        modes[i].run();
        be_ready();
        for (;;)
            pause();
    }
    fputs("usage: hoard MODE [ARG]...\n", stderr);
    return 2;
}
/* NOLINTEND(clang-analyzer-unix.Malloc,performance-no-int-to-ptr) */
