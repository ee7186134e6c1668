#include "libcore/instruments/waits/idle_waits.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "libcore/base/parse.h"
#include "libcore/instruments/waits/model/wait_kinds.h"

enum { MAX_DESCRIPTORS = 4096, NAME_SIZE = 128 };

/* What the descriptors that a thread waits for add up to. */
struct inputs {
    struct search *search;
    struct waiter *waiter;
    size_t count;
    bool has_listener, has_unknown, has_blocked_write;
    bool has_peer, has_external; /* what only some processes can send, and what comes anyway */
};

/* Devices that bring events from outside, so that a wait for them is a wait for work. */
static bool is_event_device(const char *name)
{
    static const char *const patterns[] = {"/dev/pts/*",   "/dev/ptmx", "/dev/tty*", "/dev/console",
                                           "/dev/input/*", "/dev/kmsg", "/dev/fuse"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static void add_senders(struct inputs *inputs, const char *name, enum file_use use)
{
    AUTO_VEC pid_list pids = {0};
    holders_of_file(&inputs->search->index, name, use, NULL, &pids);
    inputs->has_unknown |= !pids.count;
    inputs->has_peer = true;
    inputs->waiter->holds_other_end |= pid_list_has(&pids, inputs->waiter->facts.pid);
    vec_filter(pid, &pids, !vec_any(holder, &inputs->waiter->holders, holder->pid == *pid));
    evidence_add_holders(inputs->waiter, &pids, false);
}

static void add_socket(struct inputs *inputs, const char *name)
{
    char peer_name[NAME_SIZE];
    uint64_t peer = 0;
    const enum socket_role role =
        socket_peers_find(&inputs->search->sockets, inputs->waiter->facts.tid, name, &peer);
    inputs->has_listener |= role == SOCKET_LISTENING;
    inputs->has_unknown |= role == SOCKET_UNKNOWN;
    inputs->has_external |= role == SOCKET_UNCONNECTED;
    snprintf(peer_name, sizeof peer_name, "socket:[%" PRIu64 "]", peer);
    if (role == SOCKET_CONNECTED)
        add_senders(inputs, peer_name, USE_ANY);
}

static bool is_armed_timer(pid_t tid, int fd)
{
    struct fdinfo info;
    return fdinfo_read(&info, tid, fd) && !strstr(info.text, "it_value: (0, 0)");
}

static void add_input(struct inputs *inputs, int fd)
{
    const pid_t tid = inputs->waiter->facts.tid;
    if (inputs->has_listener)
        return;
    AUTO_DESCRIPTOR struct descriptor file =
        ++inputs->count > MAX_DESCRIPTORS ? (struct descriptor){0} : descriptor_read(tid, fd);
    if (file.type == DESCRIPTOR_SOCKET)
        add_socket(inputs, file.name);
    else if (file.type == DESCRIPTOR_PIPE)
        add_senders(inputs, file.name, USE_WRITE);
    else if (file.type == DESCRIPTOR_TIMERFD)
        inputs->has_external |= is_armed_timer(tid, fd);
    else if (file.type == DESCRIPTOR_SIGNALFD || file.type == DESCRIPTOR_INOTIFY ||
             file.type == DESCRIPTOR_FANOTIFY ||
             (file.type == DESCRIPTOR_PATH && is_event_device(file.name)))
        inputs->has_external = true;
    else
        inputs->has_unknown |= file.type != DESCRIPTOR_EVENTFD;
}

/* A thread that sleeps while it wants to write is held up by whoever should read. */
static void add_descriptor(struct inputs *inputs, int fd, bool wants_to_write)
{
    if (wants_to_write)
        inputs->has_blocked_write = true;
    else
        add_input(inputs, fd);
}

/*
 * With EPOLLET, programs ask for EPOLLOUT whether they have output or not, so only the descriptor
 * tells. Nothing shows whether a pipe or a terminal is full.
 */
static void add_edge_triggered(struct inputs *inputs, int fd, bool wants_to_read)
{
    const pid_t tid = inputs->waiter->facts.tid;
    AUTO_DESCRIPTOR struct descriptor file = descriptor_read(tid, fd);
    if (file.type == DESCRIPTOR_UNKNOWN)
        inputs->has_unknown = true;
    else if (file.type == DESCRIPTOR_SOCKET)
        inputs->has_blocked_write |=
            socket_peers_may_be_full(&inputs->search->sockets, tid, file.name);
    else if (file.type == DESCRIPTOR_PATH || file.type == DESCRIPTOR_PIPE ||
             file.type == DESCRIPTOR_OTHER)
        inputs->has_blocked_write |= descriptor_is_open_for(tid, fd, USE_WRITE);
    if (wants_to_read)
        add_input(inputs, fd);
    else
        inputs->has_unknown = true;
}

static bool read_argument(const struct inputs *inputs, size_t argument, void *out, size_t size)
{
    const struct thread_facts *facts = &inputs->waiter->facts;
    return !size || thread_read_memory(inputs->search->files, facts->tid,
                                       facts->position.arguments[argument], out, size) == size;
}

static bool add_polled(struct inputs *inputs)
{
    const uint32_t count = (uint32_t)inputs->waiter->facts.position.arguments[1];
    if (count > MAX_DESCRIPTORS)
        return false;
    AUTO_FREE struct pollfd *polls = alloc_zeroed(count + 1, sizeof *polls);
    if (!read_argument(inputs, 0, polls, count * sizeof *polls))
        return false;
    for (size_t i = 0; i < count; i++)
        if (polls[i].fd >= 0)
            add_descriptor(inputs, polls[i].fd, polls[i].events & (POLLOUT | POLLWRNORM));
    return true;
}

static bool add_selected(struct inputs *inputs)
{
    enum { READ_SET = 1, WRITE_SET = 2 }; /* positions of select's arguments */
    const uint64_t *arguments = inputs->waiter->facts.position.arguments;
    const uint32_t count = (uint32_t)arguments[0];
    for (size_t set = READ_SET; set <= WRITE_SET; set++) {
        uint8_t bits[MAX_DESCRIPTORS / CHAR_BIT] = {0};
        if (count > MAX_DESCRIPTORS ||
            (arguments[set] && !read_argument(inputs, set, bits, (count + 7) / CHAR_BIT)))
            return false;
        for (uint32_t fd = 0; fd < count; fd++)
            if (bits[fd / CHAR_BIT] >> fd % CHAR_BIT & 1)
                add_descriptor(inputs, (int)fd, set == WRITE_SET);
    }
    return true;
}

static bool add_epolled(struct inputs *inputs)
{
    const struct thread_facts *facts = &inputs->waiter->facts;
    AUTO_VEC epoll_targets targets = {0};
    if (!fdinfo_read_epoll(facts->tid, (int)facts->position.arguments[0], &targets))
        return false;
    vec_each (target, &targets) {
        const bool wants_to_write = target->events & (EPOLLOUT | EPOLLWRNORM);
        if (wants_to_write && target->events & EPOLLET)
            add_edge_triggered(inputs, target->fd, target->events & (EPOLLIN | EPOLLRDNORM));
        else
            add_descriptor(inputs, target->fd, wants_to_write);
    }
    return true;
}

static bool add_read(struct inputs *inputs)
{
    add_input(inputs, (int)inputs->waiter->facts.position.arguments[0]);
    return true;
}

/* A thread that would accept a connection has nothing to do, unless it has output waiting. */
static bool waits_for_work(struct search *search, struct waiter *waiter)
{
    static const struct {
        const char *calls;
        bool (*add)(struct inputs *inputs);
    } ways[] = {
        {"poll ppoll ppoll_time64", add_polled},
        {"select _newselect pselect6 pselect6_time64", add_selected},
        {"epoll_wait epoll_pwait epoll_pwait2", add_epolled},
        {"read readv recv recvfrom recvmsg recvmmsg recvmmsg_time64", add_read},
    };
    struct inputs inputs = {.search = search, .waiter = waiter};
    bool is_known = false;
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        is_known |= wait_is_in_call(&waiter->facts, ways[i].calls) && ways[i].add(&inputs);
    if (inputs.has_blocked_write || wait_is_write(&waiter->facts))
        waiter->detail = DETAIL_WRITE;
    if (inputs.has_listener || inputs.has_blocked_write)
        waiter->holders.count = 0;
    /* With no descriptors at all it waits for a signal. */
    if (inputs.has_listener || inputs.has_external || !inputs.count)
        waiter->waker = WAKER_EXTERNAL;
    else if (inputs.has_peer)
        waiter->waker = WAKER_PEER;
    return is_known && !inputs.has_blocked_write && (inputs.has_listener || !inputs.has_unknown);
}

/* The table is that of the reading thread's IPC namespace, so root enters another for a moment. */
static bool read_semaphores(pid_t tid, struct buffer *table)
{
    AUTO_CLOSE int theirs = open(proc_path(tid, 0, "ns/ipc").text, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int ours = open("/proc/thread-self/ns/ipc", O_RDONLY | O_CLOEXEC);
    struct stat their_status, our_status;
    if (theirs < 0 || ours < 0 || fstat(theirs, &their_status) < 0 || fstat(ours, &our_status) < 0)
        return false;
    const bool is_foreign = their_status.st_ino != our_status.st_ino;
    if (is_foreign && setns(theirs, CLONE_NEWIPC) < 0)
        return false;
    const bool was_read = proc_read_all("/proc/sysvipc/sem", table);
    return (!is_foreign || setns(ours, CLONE_NEWIPC) == 0) && was_read;
}

/* A System V semaphore on which no operation has ever succeeded is no lock that somebody holds. */
static bool is_unused_semaphore(const struct thread_facts *facts)
{
    enum { ID = 1, OPERATION_TIME = 8, FIELDS };
    AUTO_BUFFER struct buffer table = {0};
    if (!read_semaphores(facts->tid, &table))
        return false;
    for (const char *next = buffer_text(&table); (next = strchr(next, '\n'));) {
        int64_t fields[FIELDS];
        size_t count = 0;
        for (next++; count < FIELDS && scan_signed(&next, &fields[count]);)
            count++;
        if (count == FIELDS && fields[ID] == (int)facts->position.arguments[0])
            return fields[OPERATION_TIME] == 0;
    }
    return false;
}

static bool waits_on_condition(struct search *search, struct waiter *waiter)
{
    const struct thread_facts *facts = &waiter->facts;
    char bytes[CONDITION_BYTES_BEFORE];
    if (thread_read_futex(search->files, facts, sizeof bytes, bytes, sizeof bytes) &&
        wait_is_condition(facts, bytes))
        return true;
    if (thread_read_futex(search->files, facts, 0, bytes, SEMAPHORE_SIZE) &&
        wait_is_semaphore(facts, bytes, waiter->process_threads))
        waiter->detail = DETAIL_SEMAPHORE;
    return false;
}

void idle_waits_recognize(struct search *search, struct waiter *waiter)
{
    struct thread_facts *facts = &waiter->facts;
    const bool is_said_idle = waiter->runtime.answer == ANSWER_IDLE;
    bool is_idle;
    waiter->waker = WAKER_UNSEEN;
    if (wait_is_futex_wait(facts)) {
        is_idle = is_said_idle || waits_on_condition(search, waiter);
    } else if (wait_is_in_call(facts, "semop semtimedop semtimedop_time64")) {
        is_idle = is_unused_semaphore(facts);
        waiter->detail = is_idle ? DETAIL_NONE : DETAIL_SEMAPHORE;
    } else {
        /* An event loop does not know that its output is held up, or that its peers are stuck. */
        is_idle = waits_for_work(search, waiter) || (is_said_idle && !waiter->detail);
        if (is_said_idle && !waiter->holders.count)
            waiter->waker = WAKER_EXTERNAL;
    }
    if (wait_has_timeout(facts))
        waiter->waker = WAKER_EXTERNAL;
    facts->kind = is_idle ? WAIT_IDLE : WAIT_UNKNOWN;
}

static bool needs_another_thread(const struct thread_facts *facts)
{
    return !thread_is_alive(facts) || (wait_is_futex_wait(facts) && !wait_has_timeout(facts) &&
                                       (wait_is_private(facts) || facts->kind == WAIT_JOIN));
}

/* HotSpot and Ruby park a thread on a condition variable for their locks too. */
static bool may_be_parked_for_lock(const struct runtime_facts *runtime)
{
    return runtime->answer == ANSWER_UNREAD || runtime->answer == ANSWER_LEFT_OUT ||
           (runtime->answer == ANSWER_UNKNOWN && runtime->stack.depth);
}

/* Nobody is left to signal a condition if all threads wait for each other. */
void idle_waits_review_conditions(struct wait_graph *graph, size_t first)
{
    struct waiter *waiters = graph->waiters.items;
    for (size_t end = first; first < graph->waiters.count; first = end) {
        bool all_blocked = true;
        for (; end < graph->waiters.count && waiters[end].facts.pid == waiters[first].facts.pid;
             end++)
            all_blocked &= needs_another_thread(&waiters[end].facts);
        for (struct waiter *waiter = waiters + first; waiter < waiters + end; waiter++) {
            const bool is_parked = may_be_parked_for_lock(&waiter->runtime);
            if (waiter->facts.kind != WAIT_IDLE || !wait_is_futex_wait(&waiter->facts) ||
                waiter->runtime.answer == ANSWER_IDLE || !(all_blocked || is_parked))
                continue;
            waiter->facts.kind = WAIT_UNKNOWN;
            waiter->detail = is_parked ? DETAIL_PARKED : DETAIL_CONDITION;
        }
    }
}
