/*
 * blocking ROUNDS [quiet]: makes each kind of call that can return early, in a thread of its own
 * and against a slow peer, and checks its result and its data. Unless it is `quiet`, signals that
 * the process ignores keep coming. With 0 rounds it goes on until a file "stop" exists.
 *
 * Prints "ready PID", the name of each case as it goes wrong, and then "N rounds, N wrong".
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 1 << 20, SMALL = 60, TIMEOUT_MS = 100, PARTS = 4 };

static char pattern[SIZE];
static _Thread_local char *scratch;
static _Thread_local volatile sig_atomic_t has_had_sigpipe;
static atomic_long rounds_done, wrong;
static atomic_bool is_ending;

/* Two ends of something, and a thread that slowly fills or drains the far one. */
struct channel {
    int near, far;
    size_t size, step;
    pthread_t peer;
    bool is_intact;
};

static void *drain(void *context)
{
    struct channel *channel = context;
    char bytes[1 << 16];
    size_t done = 0;
    for (ssize_t size; done < channel->size && (size = read(channel->far, bytes, sizeof bytes)) > 0;
         done += (size_t)size, usleep(300))
        if (done + (size_t)size > channel->size || memcmp(bytes, pattern + done, (size_t)size) != 0)
            break;
    channel->is_intact = done == channel->size;
    return NULL;
}

static void *fill(void *context)
{
    struct channel *channel = context;
    channel->is_intact = true;
    for (size_t done = 0; done < channel->size; done += channel->step, usleep(1000))
        channel->is_intact &=
            write(channel->far, pattern + done, channel->step) == (ssize_t)channel->step;
    return NULL;
}

static struct channel open_pipe(void)
{
    int ends[2] = {-1, -1};
    (void)!pipe(ends);
    return (struct channel){ends[1], ends[0]};
}

static struct channel open_unix(int type)
{
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, type, 0, ends);
    return (struct channel){ends[0], ends[1]};
}

static struct channel open_tcp(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int listener = socket(AF_INET, SOCK_STREAM, 0), near = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(near, SOL_SOCKET, SO_SNDBUF, &(int){1 << 16}, sizeof(int));
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) ||
        connect(near, (void *)&address, sizeof address))
        abort();
    const int far = accept(listener, NULL, NULL);
    close(listener);
    return (struct channel){near, far};
}

static struct channel open_terminal(cc_t least, cc_t tenths)
{
    char name[64];
    struct termios settings;
    const int master = posix_openpt(O_RDWR | O_NOCTTY);
    if (unlockpt(master) || ptsname_r(master, name, sizeof name))
        abort();
    const int slave = open(name, O_RDWR | O_NOCTTY);
    tcgetattr(slave, &settings);
    cfmakeraw(&settings);
    settings.c_cc[VMIN] = least;
    settings.c_cc[VTIME] = tenths;
    tcsetattr(slave, TCSANOW, &settings);
    return (struct channel){slave, master};
}

static int begin(struct channel *channel, void *(*peer)(void *), size_t size, size_t step)
{
    channel->size = size;
    channel->step = step;
    memset(scratch, 0, size);
    pthread_create(&channel->peer, NULL, peer, channel);
    return channel->near;
}

static bool finish(struct channel *channel, bool is_right)
{
    if (!is_right)
        close(channel->near);
    if (channel->peer)
        pthread_join(channel->peer, NULL);
    if (is_right)
        close(channel->near);
    close(channel->far);
    return is_right && (!channel->peer || channel->is_intact);
}

static bool has_received(ssize_t result, size_t size)
{
    return result == (ssize_t)size && memcmp(scratch, pattern, size) == 0;
}

/* In parts of unequal sizes, one of them empty. */
static struct iovec *split(char *bytes, struct iovec *parts)
{
    const size_t ends[PARTS] = {1000, 1000, 700001, SIZE};
    for (size_t i = 0, start = 0; i < PARTS; start = ends[i++])
        parts[i] = (struct iovec){bytes + start, ends[i] - start};
    return parts;
}

#define PARTS_OF(bytes) split(bytes, (struct iovec[PARTS]){{0}})
#define MESSAGE_OF(bytes) (&(struct msghdr){.msg_iov = PARTS_OF(bytes), .msg_iovlen = PARTS})

/* `fd` is the near end. */
#define CASE(name, opening, peer, size, step, test)                                                \
    static bool name(void)                                                                         \
    {                                                                                              \
        struct channel channel = opening;                                                          \
        const int fd = begin(&channel, peer, size, step);                                          \
        return finish(&channel, test);                                                             \
    }
#define SENDING(name, opening, call) CASE(name, opening, drain, SIZE, 0, (call) == SIZE)
#define RECEIVING(name, opening, call)                                                             \
    CASE(name, opening, fill, SIZE, SIZE / 16, has_received(call, SIZE))

static int pattern_file;

static ssize_t splice_from_pipe(int fd)
{
    struct channel pipe = open_pipe();
    const bool is_filled =
        fcntl(pipe.near, F_SETPIPE_SZ, SIZE) >= 0 && write(pipe.near, pattern, SIZE) == SIZE;
    const ssize_t result = is_filled ? splice(pipe.far, NULL, fd, NULL, 2 * SIZE, 0) : -1;
    finish(&pipe, true);
    return result;
}

/* As a stream, so that a message can be cut in the middle. */
static ssize_t send_messages(int fd)
{
    struct iovec parts[PARTS];
    struct mmsghdr messages[] = {{{.msg_iov = split(pattern, parts), .msg_iovlen = 3}},
                                 {{.msg_iov = parts + 3, .msg_iovlen = 1}}};
    return sendmmsg(fd, messages, 2, 0) == 2 ? messages[0].msg_len + messages[1].msg_len : 0;
}

static ssize_t receive_message(int fd)
{
    struct mmsghdr message = {*MESSAGE_OF(scratch)};
    return recvmmsg(fd, &message, 1, MSG_WAITALL, NULL) == 1 ? message.msg_len : 0;
}

static ssize_t receive_datagrams(int fd)
{
    struct iovec parts[SMALL / 2];
    struct mmsghdr messages[SMALL / 2];
    for (size_t i = 0; i < SMALL / 2; i++) {
        parts[i] = (struct iovec){scratch + 2 * i, 2};
        messages[i] = (struct mmsghdr){{.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    const ssize_t count = recvmmsg(fd, messages, SMALL / 2, 0, NULL);
    /* The kernel must have kept no error for the next call. */
    return recv(fd, scratch, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN ? 2 * count : -1;
}

static ssize_t read_to_low_water(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){SMALL}, sizeof(int));
    return read(fd, scratch, SIZE);
}

SENDING(write_to_pipe, open_pipe(), write(fd, pattern, SIZE))
SENDING(writev_to_pipe, open_pipe(), writev(fd, PARTS_OF(pattern), PARTS))
SENDING(pwritev2_to_pipe, open_pipe(), pwritev2(fd, PARTS_OF(pattern), PARTS, -1, 0))
SENDING(write_to_tcp, open_tcp(), write(fd, pattern, SIZE))
SENDING(send_to_unix, open_unix(SOCK_STREAM), send(fd, pattern, SIZE, MSG_NOSIGNAL))
SENDING(sendmsg_to_tcp, open_tcp(), sendmsg(fd, MESSAGE_OF(pattern), 0))
SENDING(sendmmsg_to_unix, open_unix(SOCK_STREAM), send_messages(fd))
SENDING(sendfile_to_tcp, open_tcp(), sendfile(fd, pattern_file, &(off_t){0}, 2 * SIZE))
SENDING(splice_to_unix, open_unix(SOCK_STREAM), splice_from_pipe(fd))
CASE(write_to_terminal, open_terminal(1, 0), drain, SIZE / 8, 0,
     write(fd, pattern, SIZE / 8) == SIZE / 8)
RECEIVING(recv_all, open_unix(SOCK_STREAM), recv(fd, scratch, SIZE, MSG_WAITALL))
RECEIVING(recvmsg_all, open_tcp(), recvmsg(fd, MESSAGE_OF(scratch), MSG_WAITALL))
RECEIVING(recvmmsg_all, open_unix(SOCK_STREAM), receive_message(fd))
CASE(recvmmsg_datagrams, open_unix(SOCK_DGRAM), fill, SMALL, 2,
     has_received(receive_datagrams(fd), SMALL))
CASE(peek_all, open_tcp(), fill, SMALL, 2,
     has_received(recv(fd, scratch, SMALL, MSG_PEEK | MSG_WAITALL), SMALL))
CASE(low_water, open_unix(SOCK_STREAM), fill, SMALL, 2, has_received(read_to_low_water(fd), SMALL))
CASE(terminal_least, open_terminal(SMALL, 0), fill, SMALL, 2,
     has_received(read(fd, scratch, SIZE), SMALL))

static bool read_device(const char *path)
{
    const int fd = open(path, O_RDONLY);
    const bool is_whole =
        readv(fd, PARTS_OF(scratch), PARTS) == SIZE && read(fd, scratch, SIZE) == SIZE;
    close(fd);
    usleep(5000);
    return is_whole;
}

static bool random_bytes(void)
{
    return getrandom(scratch, SIZE, 0) == SIZE && read_device("/dev/urandom") &&
           read_device("/dev/zero");
}

static void *drain_and_close(void *context)
{
    struct channel *channel = context;
    drain(channel);
    usleep(20000);
    shutdown(channel->far, SHUT_RDWR);
    channel->is_intact = true;
    return NULL;
}

/* It returns what it has sent. SIGPIPE is for a call that has sent nothing. */
CASE(peer_closes, open_unix(SOCK_STREAM), drain_and_close, 1 << 16, 0, write(fd, pattern, SIZE) > 0)

static long now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* Some count their time in the scheduler's ticks. One that kept starting again would never end. */
#define TIMES_OUT(call, error)                                                                     \
    ({                                                                                             \
        const long began_ms = now_ms(), result = (call);                                           \
        ((error) ? result < 0 && errno == (error) : result == 0) &&                                \
            now_ms() - began_ms >= TIMEOUT_MS - 10;                                                \
    })

static const struct timespec timeout = {0, TIMEOUT_MS * 1000000};

static bool epoll_timeout(void)
{
    struct channel none = {epoll_create1(0), -1};
    sigset_t mask, after;
    sigemptyset(&mask);
    const bool is_right =
        TIMES_OUT(epoll_pwait(none.near, &(struct epoll_event){0}, 1, TIMEOUT_MS, &mask), 0);
    pthread_sigmask(SIG_BLOCK, NULL, &after);
    return finish(&none, is_right && sigismember(&after, SIGUSR2));
}

static bool signal_timeout(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    return TIMES_OUT(sigtimedwait(&set, NULL, &timeout), EAGAIN);
}

static bool semaphore_timeout(void)
{
    const int id = semget(IPC_PRIVATE, 1, 0600);
    const bool is_right = TIMES_OUT(semtimedop(id, &(struct sembuf){0, -1}, 1, &timeout), EAGAIN);
    semctl(id, 0, IPC_RMID);
    return id < 0 || is_right;
}

static bool socket_timeout(void)
{
    struct channel channel = open_unix(SOCK_STREAM);
    const struct timeval time = {0, TIMEOUT_MS * 1000};
    setsockopt(channel.near, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
    setsockopt(channel.near, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time);
    const ssize_t sent = write(channel.near, pattern, SIZE);
    return finish(&channel, sent > 0 && sent < SIZE &&
                                TIMES_OUT(write(channel.near, pattern, SIZE), EAGAIN) &&
                                TIMES_OUT(read(channel.near, scratch, 1), EAGAIN));
}

static bool terminal_timeout(void)
{
    struct channel channel = open_terminal(0, TIMEOUT_MS / 100);
    return finish(&channel, TIMES_OUT(read(channel.near, scratch, 1), 0));
}

static bool aio_timeout(void)
{
    static aio_context_t context;
    return (!context && syscall(SYS_io_setup, 1, &context) < 0) ||
           TIMES_OUT(syscall(SYS_io_getevents, context, 1, 1, scratch, &timeout), 0);
}

static bool ring_timeout(void)
{
    static int ring;
    const struct __kernel_timespec time = {0, TIMEOUT_MS * 1000000};
    const struct io_uring_getevents_arg more = {.ts = (uintptr_t)&time};
    ring = ring ?: (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
    return ring < 0 ||
           TIMES_OUT(syscall(SYS_io_uring_enter, ring, 0, 1,
                             IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &more, sizeof more),
                     ETIME);
}

/* The completion of a timeout ends the wait, however many more were asked for. */
static bool ring_returns_early(void)
{
    struct io_uring_params layout = {0};
    const struct __kernel_timespec time = {0, TIMEOUT_MS * 1000000};
    const int ring = (int)syscall(SYS_io_uring_setup, 4, &layout), access = PROT_READ | PROT_WRITE;
    if (ring < 0)
        return true;
    char *queue = mmap(NULL, 4096, access, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry = mmap(NULL, 4096, access, MAP_SHARED, ring, IORING_OFF_SQES);
    *entry = (struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT, .addr = (uintptr_t)&time, .len = 1};
    memcpy(queue + layout.sq_off.tail, &(unsigned){1}, sizeof(unsigned));
    const bool is_right =
        TIMES_OUT(syscall(SYS_io_uring_enter, ring, 1, 4, IORING_ENTER_GETEVENTS, 0, 0) - 1, 0);
    munmap(queue, 4096);
    munmap(entry, 4096);
    close(ring);
    return is_right;
}

static void *signal_until_done(void *context)
{
    struct channel *channel = context;
    for (; !__atomic_load_n(&channel->is_intact, __ATOMIC_RELAXED); usleep(20000))
        syscall(SYS_tgkill, getpid(), (pid_t)channel->step, SIGALRM);
    return NULL;
}

/* A signal with a handler does end a call, and the result counts all that was moved. */
static bool handler_interrupts(void)
{
    struct channel channel = open_pipe();
    const int fd = begin(&channel, signal_until_done, 0, (size_t)gettid()),
              poller = epoll_create1(0);
    const bool is_right = write(fd, pattern, SIZE) == fcntl(fd, F_GETPIPE_SZ) &&
                          epoll_wait(poller, &(struct epoll_event){0}, 1, -1) < 0 && errno == EINTR;
    __atomic_store_n(&channel.is_intact, true, __ATOMIC_RELAXED);
    close(poller);
    return finish(&channel, is_right);
}

#define NAMED(function)                                                                            \
    {                                                                                              \
#function, function                                                                        \
    }
static struct job {
    const char *name;
    bool (*run)(void);
    pthread_t thread;
    atomic_int tid;
} jobs[] = {
    NAMED(write_to_pipe),      NAMED(writev_to_pipe),     NAMED(pwritev2_to_pipe),
    NAMED(write_to_tcp),       NAMED(send_to_unix),       NAMED(sendmsg_to_tcp),
    NAMED(sendmmsg_to_unix),   NAMED(sendfile_to_tcp),    NAMED(splice_to_unix),
    NAMED(write_to_terminal),  NAMED(recv_all),           NAMED(recvmsg_all),
    NAMED(recvmmsg_all),       NAMED(recvmmsg_datagrams), NAMED(peek_all),
    NAMED(low_water),          NAMED(terminal_least),     NAMED(random_bytes),
    NAMED(peer_closes),        NAMED(epoll_timeout),      NAMED(signal_timeout),
    NAMED(semaphore_timeout),  NAMED(socket_timeout),     NAMED(terminal_timeout),
    NAMED(aio_timeout),        NAMED(ring_timeout),       NAMED(handler_interrupts),
    NAMED(ring_returns_early),
};
enum { JOB_COUNT = sizeof jobs / sizeof *jobs };
static long rounds;

static void *run_job(void *context)
{
    struct job *job = context;
    job->tid = gettid();
    scratch = malloc(SIZE);
    for (long i = 0; rounds ? i < rounds : !i || !is_ending; i++, rounds_done++) {
        has_had_sigpipe = false;
        if (!job->run() || has_had_sigpipe) {
            printf("%s%s\n", job->name, has_had_sigpipe ? ": SIGPIPE" : "");
            wrong++;
        }
    }
    job->tid = 0;
    return NULL;
}

static void *send_ignored_signals(void *unused)
{
    for (;;) {
        usleep(5000);
        kill(getpid(), SIGWINCH);
        for (size_t i = 0; i < JOB_COUNT; i++)
            if (jobs[i].tid)
                syscall(SYS_tgkill, getpid(), jobs[i].tid, SIGURG);
    }
    return unused;
}

static void handle(int signal)
{
    has_had_sigpipe |= signal == SIGPIPE;
}

int main(int argc, char **argv)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle}, NULL);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = handle}, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    for (size_t i = 0; i < SIZE; i++)
        pattern[i] = (char)(i * 2654435761U >> 13);
    pattern_file = memfd_create("pattern", 0);
    if (write(pattern_file, pattern, SIZE) != SIZE)
        return 1;

    for (size_t i = 0; i < JOB_COUNT; i++)
        pthread_create(&jobs[i].thread, NULL, run_job, &jobs[i]);
    if (argc < 3)
        pthread_create(&(pthread_t){0}, NULL, send_ignored_signals, NULL);
    printf("ready %d\n", getpid());
    while (!rounds && access("stop", F_OK) < 0)
        usleep(10000);
    is_ending = true;
    for (size_t i = 0; i < JOB_COUNT; i++)
        pthread_join(jobs[i].thread, NULL);
    printf("%ld rounds, %ld wrong\n", rounds_done, wrong);
    return 0;
}
