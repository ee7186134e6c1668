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
 * Idle:
 *   queue      three workers wait on a condition variable that has been used
 *   eventfd, timerfd   reads one
 *   listener   is in select, on a socket that has no client
 *   client     polls a TCP connection to a healthy peer
 * Others:
 *   mappings   has 30,000 mappings, so that its smaps is slow to read
 *   spinners   has 12 threads that run, at the lowest priority
 *   writer     had a thread that wrote a mebibyte to a file
 */
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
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

static void client(void)
{
    struct sockaddr_in address;
    socklen_t size = sizeof address;
    const int server = listen_on_loopback(), fd = socket(AF_INET, SOCK_STREAM, 0);
    if (getsockname(server, (void *)&address, &size) < 0 || connect(fd, (void *)&address, size) < 0)
        err(1, "connect");
    const int ends[] = {fd, accept(server, NULL, NULL)};
    close(server);
    poll(&(struct pollfd){.fd = start_peer(ends, NULL), .events = POLLIN}, 1, -1);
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
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        err(1, "socketpair");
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

static void writer(void)
{
    pthread_create(threads, NULL, write_file, "waits.data");
    pthread_join(threads[0], NULL);
    ready();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"rwlock", rwlock},     {"semaphore", semaphore},  {"joins", joins},
        {"forsaken", forsaken}, {"output", output},        {"chain", chain},
        {"queue", queue},       {"eventfd", read_eventfd}, {"timerfd", read_timerfd},
        {"listener", listener}, {"client", client},        {"mappings", mappings},
        {"spinners", spinners}, {"writer", writer},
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
