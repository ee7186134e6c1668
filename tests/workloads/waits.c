/*
 * waits MODE: a process in one kind of wait. It prints "ready PID", and runs until it is killed.
 *
 * Stuck, or perhaps:
 *   rwlock     two threads each hold one rwlock and want the other
 *   semaphore  waits for a POSIX semaphore that it has taken itself
 *   joins      three threads join each other in a ring
 *   forsaken   its only thread waits on a condition variable
 *   output     writes to a socket whose peer never reads
 *   chain      polls for the reply of a server, which waits for a flock
 *   mutual     it and its child each read a socket pair; mutual-poll: each polls it
 *   alone      reads a socket whose other end only it has
 *   crossed    two threads each read a pipe that only the process itself can write to
 *   parent     waits for a child, which reads a socket from it
 *   edge       has a full socket in an edge-triggered epoll; edge-tcp: over TCP, with a listener
 *   busy-listener   polls a listener and a full socket
 * Idle:
 *   timed      as mutual-poll, but the child's wait has a timeout
 *   edge-idle  as edge-tcp, with a TCP and a Unix socket that are both empty
 *   queue      three workers wait on a condition variable that has been used
 *   eventfd, timerfd   reads one
 *   listener   is in select, on a socket that has no client
 *   client     polls a TCP connection to a healthy peer
 * Others:
 *   mappings   has 30,000 mappings, so that its smaps is slow to read
 *   spinners   has 12 threads that run, at the lowest priority
 *   writer     had a thread that wrote a mebibyte to a file
 *   mixed      at each SIGUSR1 has such a thread, and reaps a child that writes nothing
 *   reaper     when its child dies, has such a thread too; the child writes 8 MiB at SIGUSR1
 *   terminal   writes to a pseudo-terminal that nobody reads
 *   helper     has an idle pool of threads, and waits for a semaphore
 */
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 3, JOBS = 7 };

static pthread_barrier_t barrier;
static pthread_t threads[WORKERS];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_job = PTHREAD_COND_INITIALIZER, job_taken = PTHREAD_COND_INITIALIZER;
static int jobs;

static void ready(void)
{
    printf("ready %d\n", getpid());
    fflush(stdout);
}

static void *cross_rwlocks(void *second)
{
    static pthread_rwlock_t locks[] = {PTHREAD_RWLOCK_INITIALIZER, PTHREAD_RWLOCK_INITIALIZER};
    pthread_rwlock_wrlock(&locks[second != NULL]);
    if (pthread_barrier_wait(&barrier))
        ready();
    pthread_rwlock_rdlock(&locks[second == NULL]);
    return NULL;
}

static void rwlock(void)
{
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(threads, NULL, cross_rwlocks, "");
    cross_rwlocks(NULL);
}

static void semaphore(void)
{
    static sem_t lock;
    sem_init(&lock, 0, 1);
    sem_wait(&lock);
    ready();
    sem_wait(&lock);
}

static void *join(void *thread)
{
    pthread_barrier_wait(&barrier);
    pthread_join(*(pthread_t *)thread, NULL);
    return NULL;
}

static void joins(void)
{
    pthread_barrier_init(&barrier, NULL, WORKERS);
    threads[0] = pthread_self();
    pthread_create(&threads[1], NULL, join, &threads[2]);
    pthread_create(&threads[2], NULL, join, &threads[0]);
    ready();
    join(&threads[1]);
}

static void *work(void *forever)
{
    pthread_mutex_lock(&mutex);
    while (forever) {
        while (!jobs)
            pthread_cond_wait(&has_job, &mutex);
        jobs--;
        pthread_cond_signal(&job_taken);
    }
    return NULL;
}

static void forsaken(void)
{
    ready();
    work("");
}

static void queue(void)
{
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&threads[i], NULL, work, "");
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < JOBS; i++) {
        jobs++;
        pthread_cond_signal(&has_job);
        while (jobs)
            pthread_cond_wait(&job_taken, &mutex);
    }
    pthread_mutex_unlock(&mutex);
    ready();
}

static void read_count(int fd)
{
    ready();
    if (read(fd, &(uint64_t){0}, sizeof(uint64_t)) < 0)
        err(1, "read");
}

static void read_eventfd(void)
{
    read_count(eventfd(0, 0));
}

static void read_timerfd(void)
{
    read_count(timerfd_create(CLOCK_MONOTONIC, 0));
}

static int listen_on_loopback(void)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(fd, (const void *)&address, sizeof address) < 0 || listen(fd, 1) < 0)
        err(1, "listen");
    return fd;
}

static void listener(void)
{
    const int fd = listen_on_loopback();
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    ready();
    select(fd + 1, &set, NULL, NULL, NULL);
}

/* Gives the second end to a child, which waits for a flock on `path` unless that is NULL. */
static int start_peer(const int *ends, const char *path)
{
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(ends[0]);
        if (path)
            flock(open(path, O_RDONLY), LOCK_EX);
        for (;;)
            pause();
    }
    close(ends[1]);
    ready();
    return ends[0];
}

static void connect_tcp(int *ends)
{
    struct sockaddr_in address;
    socklen_t size = sizeof address;
    const int server = listen_on_loopback();
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (getsockname(server, (void *)&address, &size) < 0 ||
        connect(ends[0], (void *)&address, size) < 0)
        err(1, "connect");
    ends[1] = accept(server, NULL, NULL);
    close(server);
}

static void connect_unix(int *ends)
{
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        err(1, "socketpair");
}

static void await_input(int fd, int timeout_ms)
{
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms);
}

static void client(void)
{
    int ends[2];
    connect_tcp(ends);
    await_input(start_peer(ends, NULL), -1);
}

/* Returns in both processes, each with its end of a socket pair. */
static int fork_pair(pid_t *child)
{
    int ends[2];
    connect_unix(ends);
    *child = fork();
    close(ends[*child != 0]);
    if (*child)
        ready();
    else
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return ends[*child == 0];
}

static void *read_byte(void *fd)
{
    if (read(*(int *)fd, &(char){0}, 1) < 0)
        err(1, "read");
    return NULL;
}

static void mutual(void)
{
    read_byte(&(int){fork_pair(&(pid_t){0})});
}

static void mutual_poll(void)
{
    await_input(fork_pair(&(pid_t){0}), -1);
}

static void timed(void)
{
    pid_t child;
    const int fd = fork_pair(&child);
    await_input(fd, child ? -1 : 600000);
}

static void parent(void)
{
    pid_t child;
    int fd = fork_pair(&child);
    if (child)
        wait(NULL);
    read_byte(&fd);
}

static void alone(void)
{
    int ends[2];
    connect_unix(ends);
    ready();
    read_byte(ends);
}

static void crossed(void)
{
    int one[2], other[2];
    if (pipe(one) < 0 || pipe(other) < 0)
        err(1, "pipe");
    pthread_create(threads, NULL, read_byte, one);
    ready();
    read_byte(other);
}

static int fill(int fd)
{
    static const char block[65536];
    while (send(fd, block, sizeof block, MSG_DONTWAIT) > 0)
        continue;
    return fd;
}

static void watch(int epoll, int fd, uint32_t events)
{
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = events}) < 0)
        err(1, "epoll_ctl");
}

/* It fills `output`, unless that is negative, whenever there is room. */
static void run_event_loop(int epoll, int output)
{
    do
        fill(output);
    while (epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) >= 0);
}

static void edge(void)
{
    int ends[2];
    const int epoll = epoll_create1(0);
    connect_unix(ends);
    watch(epoll, ends[0], EPOLLIN | EPOLLOUT | EPOLLET);
    run_event_loop(epoll, start_peer(ends, NULL));
}

static void serve(bool has_output)
{
    int tcp[2], local[2];
    const int epoll = epoll_create1(0);
    connect_tcp(tcp);
    connect_unix(local);
    watch(epoll, listen_on_loopback(), EPOLLIN);
    watch(epoll, tcp[0], EPOLLIN | EPOLLOUT | EPOLLET);
    watch(epoll, local[0], EPOLLIN | EPOLLOUT | EPOLLET);
    start_peer(tcp, NULL);
    run_event_loop(epoll, has_output ? tcp[0] : -1);
}

static void edge_tcp(void)
{
    serve(true);
}

static void edge_idle(void)
{
    serve(false);
}

static void busy_listener(void)
{
    int ends[2];
    connect_unix(ends);
    struct pollfd polls[] = {{.fd = listen_on_loopback(), .events = POLLIN},
                             {.fd = fill(start_peer(ends, NULL)), .events = POLLOUT}};
    poll(polls, 2, -1);
}

static void *sleep_forever(void *forever)
{
    while (forever)
        pause();
    return NULL;
}

static void helper(void)
{
    static sem_t never;
    sem_init(&never, 0, 0);
    pthread_create(threads, NULL, sleep_forever, "");
    queue();
    sem_wait(&never);
}

static void terminal(void)
{
    static const char block[4096];
    const int master = posix_openpt(O_RDWR);
    const int fd = unlockpt(master) < 0 ? -1 : open(ptsname(master), O_WRONLY | O_NOCTTY);
    ready();
    while (write(fd, block, sizeof block) > 0)
        continue;
}

static void chain(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 ||
        flock(open("waits.lock", O_RDONLY | O_CREAT, 0600), LOCK_EX) < 0)
        err(1, "chain");
    poll(&(struct pollfd){.fd = start_peer(ends, "waits.lock"), .events = POLLIN}, 1, -1);
}

static void output(void)
{
    static const char block[4096];
    int ends[2];
    connect_unix(ends);
    for (const int fd = start_peer(ends, NULL); write(fd, block, sizeof block) > 0;)
        continue;
}

static void mappings(void)
{
    for (int i = 0; i < 30000; i++)
        if (mmap(NULL, 1, i % 2 ? PROT_READ : PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED)
            err(1, "mmap");
    ready();
}

static void *spin(void *forever)
{
    while (forever)
        sched_yield();
    return NULL;
}

static void spinners(void)
{
    (void)!nice(19);
    for (int i = 0; i < 12; i++)
        pthread_create(threads, NULL, spin, "");
    ready();
}

static void *write_file(void *path)
{
    static const char bytes[1 << 20];
    if (write(creat(path, 0600), bytes, sizeof bytes) < 0)
        err(1, "write");
    return NULL;
}

static sigset_t block_signal(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

static void write_in_thread(void)
{
    pthread_create(threads, NULL, write_file, "waits.data");
    pthread_join(threads[0], NULL);
}

static void writer(void)
{
    write_in_thread();
    ready();
}

static void mixed(void)
{
    const sigset_t signals = block_signal();
    ready();
    while (sigwaitinfo(&signals, NULL) > 0) {
        write_in_thread();
        if (fork() == 0)
            _exit(0);
        wait(NULL);
    }
}

static void reaper(void)
{
    const sigset_t signals = block_signal();
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigwaitinfo(&signals, NULL);
        for (int i = 0; i < 8; i++)
            write_file("waits.child");
        return;
    }
    ready();
    waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT);
    write_in_thread();
    wait(NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"rwlock", rwlock},
        {"semaphore", semaphore},
        {"joins", joins},
        {"forsaken", forsaken},
        {"output", output},
        {"chain", chain},
        {"queue", queue},
        {"eventfd", read_eventfd},
        {"timerfd", read_timerfd},
        {"listener", listener},
        {"client", client},
        {"mappings", mappings},
        {"spinners", spinners},
        {"writer", writer},
        {"mutual", mutual},
        {"mutual-poll", mutual_poll},
        {"timed", timed},
        {"parent", parent},
        {"alone", alone},
        {"crossed", crossed},
        {"edge", edge},
        {"edge-tcp", edge_tcp},
        {"edge-idle", edge_idle},
        {"busy-listener", busy_listener},
        {"helper", helper},
        {"terminal", terminal},
        {"mixed", mixed},
        {"reaper", reaper},
    };
    for (size_t i = 0; argc == 2 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run();
            for (;;)
                pause();
        }
    }
    errx(2, "usage: waits MODE");
}
