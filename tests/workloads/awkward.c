/*
 * awkward MODE [COUNT]: a job that a careless tracer would disturb, or lose track of.
 *
 *   exec-loop      starts threads and executes itself, for good; adds a byte to "beat" each time
 *   busy-exec N    does the same with N threads that spin
 *   handling-main MS  handles SIGALRM in its main thread, while others wait in epoll_wait.
 *                  With a timeout, the main thread allocates and frees
 *   ticking-main   computes amid a timer's signals while others sleep; once "stop" exists, it
 *                  prints how many of their sleeps were cut
 *   busy-main MS   allocates and frees amid ignored signals, while another thread waits in
 *                  epoll_wait with that timeout; without one it also makes large writes. Prints
 *                  "interrupted" for each call that is, and "waited MS" for each timeout
 *   setuid-loop N  computes a little and executes ./setuid, a copy of itself, which gives up its
 *                  privilege and executes ./plain, N times; prints "lost" if it had none
 *   leak-and-wait MS
 *                  leaks 3 blocks of 1000 bytes, and waits in epoll_wait with a fourth in a
 *                  register alone; another thread keeps reading /dev/urandom into new blocks
 *   epoll N        waits without a timeout through N ignored signals, which another thread may
 *                  take, and prints how often that was interrupted
 *   aio N          does the same in io_getevents, until a signal that it handles
 *   late-fork      writes a mebibyte to its output, and at once starts a child that looks for
 *                  "done" until it is there
 *   fexec          has a child execute /bin/true by a descriptor
 *   wander N       goes into a directory and out again N times, and then creates "end"
 *   renames N      holds 500 files open, and renames another N times
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/workloads/named.h"

static char **arguments;

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void *spin(void *unused)
{
    /* A deep stack keeps a sampler busy for longer. */
    volatile char padding[400 << 10] = {0};
    for (size_t i = 0;; i++)
        padding[i % sizeof padding] = padding[0];
    return unused;
}

static void exec_with(void *(*work)(void *), long threads)
{
    if (write(open("beat", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), "x", 1) != 1)
        err(1, "beat");
    while (threads-- > 0)
        pthread_create(&(pthread_t){0}, NULL, work, NULL);
    usleep(3000);
    execv("/proc/self/exe", arguments);
}

static void exec_loop(long threads)
{
    exec_with(idle, threads);
}

static void busy_exec(long threads)
{
    exec_with(spin, threads);
}

static volatile sig_atomic_t is_over;

static void end_it(int signal)
{
    is_over = signal;
}

/* Each change of the mask makes the thread look for signals. */
static void *take_signals(void *unused)
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    for (;;) {
        sigaddset(&mask, SIGUSR2);
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
        sigdelset(&mask, SIGUSR2);
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
    }
    return unused;
}

/* SIGUSR1 follows them until we have gone, since one might come just before the wait. */
static void be_pestered(long count)
{
    const pid_t pid = getpid();
    signal(SIGUSR1, end_it);
    if (fork() != 0)
        return;
    while (usleep(2000) == 0 && getppid() == pid)
        kill(pid, count-- > 0 ? SIGWINCH : SIGUSR1);
    _exit(0);
}

static void wait_in_epoll(long count)
{
    const int fd = epoll_create1(0);
    int interruptions = 0;
    be_pestered(count);
    pthread_create(&(pthread_t){0}, NULL, take_signals, NULL);
    while (epoll_wait(fd, &(struct epoll_event){0}, 1, -2) < 0 && !is_over)
        interruptions++;
    printf("%d interruptions\n", interruptions);
}

static void wait_in_aio(long count)
{
    unsigned long context = 0, event[4];
    int interruptions = 0;
    if (syscall(SYS_io_setup, 1, &context) < 0)
        err(1, "io_setup");
    be_pestered(count);
    while (syscall(SYS_io_getevents, context, 1L, 1L, event, NULL) < 0 && errno == EINTR &&
           !is_over)
        interruptions++;
    printf("%d interruptions\n", interruptions);
}

static double now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static void *report_interruptions(void *timeout_ms)
{
    for (const int fd = epoll_create1(0);;) {
        const double began_ms = now_ms();
        if (epoll_wait(fd, &(struct epoll_event){0}, 1, (int)*(long *)timeout_ms) < 0)
            dprintf(STDOUT_FILENO, "interrupted\n");
        else
            dprintf(STDOUT_FILENO, "waited %.0f\n", now_ms() - began_ms);
    }
    return NULL;
}

/* Some 64 MiB, so that copying it takes a while. */
NAMED static void keep_busy(void)
{
    static void *blocks[1 << 16];
    for (unsigned i = 0; i < 100000; i++) {
        void **block = &blocks[(size_t)random() % (sizeof blocks / sizeof *blocks)];
        free(*block);
        *block = malloc(1 + (size_t)random() % 2000);
    }
}

static void busy_main(long timeout_ms)
{
    static char bytes[1 << 18];
    int ends[2];
    if (pipe(ends) < 0)
        err(1, "pipe");
    if (fork() == 0) {
        close(ends[1]);
        while (read(ends[0], bytes, 1 << 16) > 0)
            usleep(1000);
        _exit(0);
    }
    pthread_create(&(pthread_t){0}, NULL, report_interruptions, &timeout_ms);
    be_pestered(LONG_MAX);
    /* By then its wait is an old one. */
    usleep(20000);
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    while (!is_over) {
        keep_busy();
        if (timeout_ms < 0 && write(ends[1], bytes, sizeof bytes) != sizeof bytes)
            dprintf(STDOUT_FILENO, "interrupted\n");
    }
}

/* The main thread is often inside malloc, which dprintf() would call again. */
static void report_handler(int signal)
{
    (void)signal;
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): gettid() is a plain system call */
    const char *line = gettid() == getpid() ? "handled by main\n" : "handled by another\n";
    if (write(STDOUT_FILENO, line, strlen(line)) < 0)
        _exit(1);
}

static void handling_main(long timeout_ms)
{
    signal(SIGALRM, report_handler);
    for (int i = 0; i < 4; i++)
        pthread_create(&(pthread_t){0}, NULL, report_interruptions, &timeout_ms);
    keep_busy();
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    for (;;)
        timeout_ms < 0 ? (void)pause() : keep_busy();
}

enum { SLEEPERS = 4 };
static _Atomic int sleepers, cut_sleeps;

static void *count_cut_sleeps(void *unused)
{
    for (sleepers++;;)
        cut_sleeps += sleep(1000) > 0;
    return unused;
}

static void do_nothing(int signal)
{
    (void)signal;
}

/*
 * Linux gives a signal to another thread if the main one blocks it, or has one pending and lacks a
 * CPU. Neither happens here: the handler blocks nothing, and the timer waits for it.
 */
static void ticking_main(long unused)
{
    for (int i = 0; i < SLEEPERS; i++)
        pthread_create(&(pthread_t){0}, NULL, count_cut_sleeps, &unused);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_NODEFER}, NULL);
    keep_busy();
    /* A new thread would take a signal as it sets its mask. */
    while (sleepers < SLEEPERS)
        usleep(1000);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_interval.tv_usec = 500, .it_value.tv_usec = 500},
              NULL);
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    while (access("stop", F_OK) < 0)
        for (volatile int i = 0; i < 10000000; i++)
            continue;
    dprintf(STDOUT_FILENO, "%d sleeps were cut\n", cut_sleeps);
}

static void setuid_loop(long count)
{
    const bool is_setuid = strcmp(arguments[0], "./setuid") == 0;
    char rest[32];
    if (is_setuid && geteuid() == getuid())
        dprintf(STDOUT_FILENO, "lost\n");
    for (volatile long i = 0; !is_setuid && i < 4000000; i++)
        continue;
    snprintf(rest, sizeof rest, "%ld", count - is_setuid);
    const char *next = is_setuid ? "./plain" : "./setuid";
    if (count > 0 && setresuid(getuid(), getuid(), getuid()) == 0)
        execl(next, next, "setuid-loop", rest, NULL);
    dprintf(STDOUT_FILENO, "%ld left\n", count);
}

static void *read_into_new_blocks(void *unused)
{
    for (const int fd = open("/dev/urandom", O_RDONLY);; usleep(100)) {
        void *block = malloc(100000);
        for (int i = 0; i < 20; i++)
            if (read(fd, block, 100000) != 100000)
                dprintf(STDOUT_FILENO, "interrupted\n");
        free(block);
    }
    return unused;
}

NAMED static void *new_block(void)
{
    return calloc(1, 1000);
}

#ifdef __x86_64__
#define KEPT_REGISTER "r15"
#else
#define KEPT_REGISTER "x27"
#endif

/* NOLINTBEGIN(clang-analyzer-unix.Malloc) */
static void leak_and_wait(long timeout_ms)
{
    const int fd = epoll_create1(0);
    pthread_create(&(pthread_t){0}, NULL, read_into_new_blocks, NULL);
    for (int i = 0; i < 3; i++)
        new_block();
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    register void *kept __asm__(KEPT_REGISTER) = new_block();
    __asm__ volatile("" : "+r"(kept));
    wipe_stack();
    syscall(SYS_epoll_pwait, fd, &(struct epoll_event){0}, 1, timeout_ms, NULL, 0);
    __asm__ volatile("" : : "r"(kept));
    free(kept);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

static void late_fork(long unused)
{
    static char bytes[1 << 20];
    (void)unused;
    if (write(STDOUT_FILENO, bytes, sizeof bytes) > 0 && fork() == 0) {
        while (getppid() != 1 && access("done", F_OK) < 0)
            usleep(20000);
        _exit(0);
    }
    wait(NULL);
}

static void fexec(long unused)
{
    const int fd = open("/bin/true", O_RDONLY);
    (void)unused;
    if (fd >= 0 && fork() == 0)
        _exit(fexecve(fd, arguments, environ));
    wait(NULL);
}

static void wander(long count)
{
    mkdir("room", 0700);
    while (count-- > 0)
        if (chdir("room") < 0 || chdir("..") < 0)
            err(1, "chdir");
    close(creat("end", 0600));
}

static void renames(long count)
{
    for (int i = 0; i <= 500; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        if (creat(name, 0600) < 0)
            err(1, "%s", name);
    }
    for (long i = 0; i < count; i++)
        if (rename(i % 2 ? "other" : "0", i % 2 ? "0" : "other") < 0)
            err(1, "rename");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long count);
    } modes[] = {
        {"exec-loop", exec_loop},
        {"epoll", wait_in_epoll},
        {"aio", wait_in_aio},
        {"late-fork", late_fork},
        {"fexec", fexec},
        {"wander", wander},
        {"renames", renames},
        {"busy-exec", busy_exec},
        {"busy-main", busy_main},
        {"handling-main", handling_main},
        {"ticking-main", ticking_main},
        {"setuid-loop", setuid_loop},
        {"leak-and-wait", leak_and_wait},
    };
    arguments = argv;
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run(argc > 2 ? strtol(argv[2], NULL, 10) : 100);
            return 0;
        }
    }
    errx(2, "usage: awkward MODE [COUNT]");
}
