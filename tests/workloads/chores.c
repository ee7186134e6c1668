/*
 * chores MODE [ARGUMENT]: one short job, of a kind that tracers get wrong. Those marked * print
 * "ready PID" and wait for SIGUSR1 before they begin.
 *
 *   alternate N   * N times, opens and closes "good" and fails to open "bad"
 *   forks N       * N short-lived processes, each of which opens "good"
 *   signals N     * takes N queued SIGRTMIN between calls, and prints how many came, in order
 *   big-write     writes a mebibyte to its output in one call, and prints the result on stderr
 *   sockets       talks to itself over TCP and a Unix socket, and idles
 *   attributes    locks, changes, maps and shares files and memory
 *   paging        writes the file "paged" out, drops it from the cache, and faults it in again
 *   thread-exec   has a thread that is not the main one execute `cat good`
 */
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20, PAGE = 4096 };

static long check(long result, const char *what)
{
    if (result == -1)
        err(1, "%s", what);
    return result;
}
#define CHECK(call) check((long)(call), #call)

static void await_go(void)
{
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    printf("ready %d\n", getpid());
    fflush(stdout);
    sigwait(&go, &(int){0});
}

static void alternate(long count)
{
    await_go();
    while (count-- > 0) {
        close((int)CHECK(open("good", O_RDONLY)));
        if (open("bad", O_RDONLY) >= 0)
            errx(1, "bad is there");
    }
}

static void forks(long count)
{
    await_go();
    while (count-- > 0) {
        if (CHECK(fork()) == 0)
            _exit(open("good", O_RDONLY) < 0);
        wait(NULL);
    }
}

static volatile sig_atomic_t in_order;

static void count_signal(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    in_order += info->si_value.sival_int == in_order;
}

static void signals(long count)
{
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = count_signal, .sa_flags = SA_SIGINFO},
              NULL);
    await_go();
    const pid_t parent = getpid();
    if (CHECK(fork()) == 0) {
        for (int i = 0; i < count; i++, usleep(200))
            while (sigqueue(parent, SIGRTMIN, (union sigval){i}) < 0)
                continue;
        _exit(0);
    }
    while (waitpid(-1, NULL, WNOHANG) <= 0)
        continue;
    printf("got %d\n", in_order);
}

static void big_write(long unused)
{
    static char bytes[MIB];
    (void)unused;
    fprintf(stderr, "wrote %zd\n", write(STDOUT_FILENO, bytes, sizeof bytes));
}

static void converse(int family, void *address, socklen_t size)
{
    const int listener = socket(family, SOCK_STREAM, 0), client = socket(family, SOCK_STREAM, 0);
    CHECK(bind(listener, address, size));
    CHECK(listen(listener, 1));
    CHECK(getsockname(listener, address, &size));
    CHECK(connect(client, address, size));
    const int server = (int)CHECK(accept(listener, NULL, NULL));
    CHECK(write(client, "ping", 4));
    CHECK(recv(server, (char[4]){0}, 4, MSG_WAITALL));
}

static void sockets(long unused)
{
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_un local = {AF_UNIX, "door"};
    (void)unused;
    converse(AF_INET, &loopback, sizeof loopback);
    converse(AF_UNIX, &local, sizeof local);
    printf("port %d\nready %d\n", ntohs(loopback.sin_port), getpid());
    fflush(stdout);
    pause();
}

static void attributes(long unused)
{
    const struct flock range = {.l_type = F_WRLCK, .l_start = 5, .l_len = 10};
    const int fd = (int)CHECK(open("changed", O_RDWR | O_CREAT, 0600));
    (void)unused;
    CHECK(fcntl(fd, F_SETLK, &range));
    CHECK(flock(fd, LOCK_SH | LOCK_NB));
    CHECK(fchmod(fd, 0640));
    CHECK(fchown(fd, getuid(), (gid_t)-1));
    const int memory = (int)CHECK(memfd_create("scratch", MFD_CLOEXEC));
    CHECK(ftruncate(fd, PAGE));
    CHECK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0));
    const int segment = (int)CHECK(shmget(IPC_PRIVATE, PAGE, 0600));
    CHECK(shmat(segment, NULL, 0));
    CHECK(shmctl(segment, IPC_RMID, NULL));
    close(memory);
}

static void paging(long unused)
{
    static char bytes[PAGE] = "text";
    const int fd = (int)CHECK(open("paged", O_RDWR | O_CREAT | O_TRUNC, 0600));
    (void)unused;
    CHECK(pwrite(fd, bytes, PAGE, PAGE));
    CHECK(fsync(fd));
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    const volatile char *mapped = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, PAGE);
    if (mapped == MAP_FAILED || *mapped != 't')
        errx(1, "the page did not come back");
}

static void *execute(void *unused)
{
    execlp("cat", "cat", "good", NULL);
    return unused;
}

static void thread_exec(long unused)
{
    (void)unused;
    pthread_create(&(pthread_t){0}, NULL, execute, NULL);
    pause();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long argument);
    } modes[] = {
        {"alternate", alternate}, {"forks", forks},
        {"signals", signals},     {"big-write", big_write},
        {"sockets", sockets},     {"attributes", attributes},
        {"paging", paging},       {"thread-exec", thread_exec},
    };
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run(argc > 2 ? strtol(argv[2], NULL, 10) : 1);
            return 0;
        }
    }
    errx(2, "usage: chores MODE [ARGUMENT]");
}
