/*
 * antics MODE [ARGUMENT]: a process that does one thing that monitors get wrong. It prints
 * "ready PID" and runs until it is killed.
 *
 *   name TEXT    takes that name, and on SIGUSR1 the title "retitled"
 *   threads N    has that many idle threads
 *   grow         touches another mebibyte every 20 ms, up to 400
 *   reserve GIB  maps that much, untouched
 *   churn N      keeps starting short-lived threads and up to N such processes
 *   thrash MIB   writes all over that much memory
 *   listen PATH  listens on a Unix socket and on a TCP port of the loopback
 *   duty US      works for that long and sleeps four times as long, again and again
 *   orphan-mutex waits for a mutex whose owner has exited
 *   wait-full    waits for a child that has filled the pipe which it should be reading
 *   leaf         waits in a function that has no frame
 *   lease FILE   makes everyone who opens the file wait
 *   posix-lock FILE  has a child wait for the POSIX lock that it holds
 */
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/workloads/named.h"

enum { MIB = 1 << 20, PAGE = 4096, SMALL_STACK = 1 << 16 };

static char **arguments;

static void ready(pid_t pid)
{
    printf("ready %d\n", pid);
    fflush(stdout);
}

static size_t number(const char *text)
{
    return strtoul(text, NULL, 10);
}

static char *map(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

static pid_t fork_dependent(void)
{
    const pid_t child = fork();
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

static void *idle(void *forever)
{
    while (forever)
        pause();
    return NULL;
}

static void name(const char *text)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prctl(PR_SET_NAME, text);
    ready(getpid());
    sigwait(&signals, &(int){0});
    memset(arguments[1], 0, strlen(arguments[1]) + 1 + strlen(text));
    memcpy(arguments[1], "retitled", sizeof "retitled");
}

static void threads(const char *count)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    for (size_t i = number(count); i > 0; i--)
        if (pthread_create(&(pthread_t){0}, &attributes, idle, "") != 0)
            errx(1, "cannot start a thread");
    ready(getpid());
}

static void grow(const char *unused)
{
    (void)unused;
    ready(getpid());
    for (int i = 0; i < 400; i++) {
        memset(map(MIB), 1, MIB);
        usleep(20000);
    }
}

static void reserve(const char *gibibytes)
{
    map(number(gibibytes) << 30);
    ready(getpid());
}

static void churn(const char *most)
{
    ready(getpid());
    for (size_t alive = 0, round = 0;; round++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, idle, NULL) == 0)
            pthread_join(thread, NULL);
        const pid_t child = alive < number(most) ? fork_dependent() : -1;
        if (child == 0) {
            usleep((useconds_t)(round % 7 * 40000));
            _exit(0);
        }
        alive += child > 0;
        alive -= waitpid(-1, NULL, child < 0 ? 0 : WNOHANG) > 0;
    }
}

static void thrash(const char *mebibytes)
{
    const size_t size = number(mebibytes) * MIB;
    volatile char *memory = map(size);
    ready(getpid());
    for (size_t offset = 0;; offset = (offset + PAGE) % size)
        memory[offset]++;
}

static double seconds_by(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void duty(const char *microseconds)
{
    const double work = (double)number(microseconds) / 1e6;
    ready(getpid());
    for (;;) {
        for (const double end = seconds_by(CLOCK_MONOTONIC) + work;
             seconds_by(CLOCK_MONOTONIC) < end;)
            continue;
        usleep((useconds_t)number(microseconds) * 4);
    }
}

static void listen_on(const char *path)
{
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    const struct sockaddr_in loopback = {.sin_family = AF_INET,
                                         .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int fds[] = {socket(AF_UNIX, SOCK_STREAM, 0), socket(AF_INET, SOCK_STREAM, 0)};
    snprintf(local.sun_path, sizeof local.sun_path, "%s", path);
    if (bind(fds[0], (const void *)&local, sizeof local) < 0 || listen(fds[0], 1) < 0 ||
        bind(fds[1], (const void *)&loopback, sizeof loopback) < 0 || listen(fds[1], 1) < 0)
        err(1, "listen");
    ready(getpid());
}

static void *lock(void *mutex)
{
    pthread_mutex_lock(mutex);
    return NULL;
}

static void orphan_mutex(const char *unused)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;
    (void)unused;
    if (pthread_create(&thread, NULL, lock, &mutex) == 0)
        pthread_join(thread, NULL);
    ready(getpid());
    lock(&mutex);
}

static void wait_full(const char *unused)
{
    int ends[2];
    (void)unused;
    if (pipe(ends) < 0)
        err(1, "pipe");
    if (fork_dependent() == 0) {
        close(ends[0]);
        _exit(write(ends[1], map(MIB), MIB) < 0);
    }
    close(ends[1]);
    ready(getpid());
    wait(NULL);
}

static void posix_lock(const char *path)
{
    const int fd = open(path, O_RDWR | O_CREAT, 0600);
    const struct flock whole = {.l_type = F_WRLCK};
    if (fcntl(fd, F_SETLK, &whole) < 0)
        err(1, "%s", path);
    if (fork_dependent() == 0) {
        ready(getpid());
        _exit(fcntl(fd, F_SETLKW, &whole));
    }
}

static void lease(const char *path)
{
    signal(SIGIO, SIG_IGN);
    if (fcntl(open(path, O_RDWR), F_SETLEASE, F_WRLCK) < 0)
        err(1, "%s", path);
    ready(getpid());
}

NAMED static void wait_in_leaf(const char *unused)
{
    ready(getpid());
    while (unused)
        syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const char *argument);
    } modes[] = {
        {"name", name},           {"threads", threads},
        {"grow", grow},           {"reserve", reserve},
        {"churn", churn},         {"thrash", thrash},
        {"listen", listen_on},    {"orphan-mutex", orphan_mutex},
        {"wait-full", wait_full}, {"posix-lock", posix_lock},
        {"duty", duty},           {"lease", lease},
        {"leaf", wait_in_leaf},
    };
    arguments = argv;
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run(argc > 2 ? argv[2] : "1");
            idle("");
        }
    }
    errx(2, "usage: antics MODE [ARGUMENT]");
}
