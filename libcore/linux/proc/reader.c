#include "libcore/linux/proc/reader.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "libcore/base/child.h"
#include "libcore/base/clock.h"
#include "libcore/base/field.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/proc/reader_wire.h"

enum { LOOK_EVERY_MS = 10, LONG_QUEUE = 32, GATHER_US = 250 };

void reader_close(struct reader *reader)
{
    if (!reader->helper)
        return;
    close_fd(&reader->socket);
    child_end(reader->helper);
    reader->helper = 0;
    reader->awaited = 0;
    reader->is_streaming = false;
}

void reader_shutdown(struct reader *reader)
{
    if (reader->helper)
        shutdown(reader->socket, SHUT_RDWR);
}

static bool start_helper(struct reader *reader)
{
    int socket;
    const pid_t helper = child_fork(SOCK_SEQPACKET, &socket);
    if (helper == 0)
        reader_helper_main(socket);
    if (helper < 0)
        return false;
    reader->helper = helper;
    reader->socket = socket;
    return true;
}

static bool give_up(struct reader *reader, int error, struct read_result *result)
{
    result->error = error;
    reader_close(reader);
    return false;
}

static bool fail_to_start(struct reader *reader, struct read_result *result)
{
    *result = (struct read_result){.error = errno, .lacks_helper = true};
    reader->start_errno = errno;
    errno = 0; /* an owner that does without has its own cause for its next error */
    if (!reader->is_optional)
        shortage_note_start("a helper process", result->error);
    return false;
}

static bool lose_helper(struct reader *reader, struct read_result *result)
{
    struct error error;
    shortage_fail_helper("the helper that reads files", reader->helper, &error);
    shortage_note_error(&error);
    return give_up(reader, EPIPE, result);
}

static bool send_request(struct reader *reader, const struct reader_request *request,
                         size_t paths_size, struct read_result *result)
{
    const size_t size = offsetof(struct reader_request, paths) + paths_size;
    *result = (struct read_result){0};
    if (reader->helper && send(reader->socket, request, size, MSG_NOSIGNAL) >= 0)
        return true;
    reader_close(reader); /* somebody may have killed it since the last request */
    if (!start_helper(reader))
        return fail_to_start(reader, result);
    return shortage_check((int)send(reader->socket, request, size, MSG_NOSIGNAL)) >= 0 ||
           lose_helper(reader, result);
}

/* Waiting for a CPU, or stopped with us by Ctrl-Z, is not blocked. */
static bool is_asleep(pid_t helper)
{
    struct task_stat stat;
    return !proc_read_stat(helper, 0, &stat) || (stat.state != 'R' && stat.state != 'T');
}

static bool await_reply(struct reader *reader, struct read_result *result)
{
    /* To be woken for each of many replies would cost both sides more than reading them. */
    if (reader->awaited > LONG_QUEUE || reader->is_streaming)
        usleep(GATHER_US);
    for (int64_t asleep_ns = 0; asleep_ns < reader->timeout_ns;) {
        if (poll(&(struct pollfd){reader->socket, POLLIN, 0}, 1, LOOK_EVERY_MS) > 0)
            return true;
        asleep_ns += is_asleep(reader->helper) ? LOOK_EVERY_MS * MILLISECOND_NS : 0;
    }
    proc_read(proc_path(reader->helper, 0, "wchan").text, result->wait_channel,
              sizeof result->wait_channel);
    if (poll(&(struct pollfd){reader->socket, POLLIN, 0}, 1, 0) > 0)
        return true;
    result->blocked = true;
    return give_up(reader, ETIMEDOUT, result);
}

/* The size of the reply's data, or -1 if the helper had to be given up. */
static ssize_t receive(struct reader *reader, struct reader_reply *reply, int *fd,
                       struct read_result *result)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *fd)];
    struct iovec part = {reply, sizeof *reply};
    struct msghdr message;
    ssize_t size;
    *result = (struct read_result){0};
    do {
        message = (struct msghdr){.msg_iov = &part,
                                  .msg_iovlen = 1,
                                  .msg_control = control,
                                  .msg_controllen = sizeof control};
        size = recvmsg(reader->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    } while (size < 0 && errno == EAGAIN && await_reply(reader, result));
    if (size <= 0) {
        if (!result->blocked)
            lose_helper(reader, result);
        return -1;
    }
    if (message.msg_controllen >= CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA((struct cmsghdr *)control), sizeof *fd);
    result->error = message.msg_flags & MSG_CTRUNC ? EMFILE : reply->error;
    shortage_note(result->error);
    return size - (ssize_t)offsetof(struct reader_reply, data);
}

/* Asks for as many of the paths as fit into one request, and returns how many that is. */
static size_t request_reads(struct reader *reader, const char *const *paths, size_t count,
                            uint64_t offset, uint64_t limit, struct read_result *result)
{
    struct reader_request request;
    request.operation = READER_READ;
    request.offset = offset;
    request.inode = 0;
    request.limit = limit;
    size_t size = 0, taken = 0;
    for (; taken < count && size + strlen(paths[taken]) < sizeof request.paths; taken++)
        size = (size_t)(stpcpy(request.paths + size, paths[taken]) - request.paths) + 1;
    if (taken == 0)
        *result = (struct read_result){.error = ENAMETOOLONG};
    return taken && send_request(reader, &request, size, result) ? taken : 0;
}

static void receive_file(struct reader *reader, size_t index, struct read_sink sink,
                         struct read_result *result)
{
    struct reader_reply reply;
    int no_fd = -1;
    for (ssize_t size; (size = receive(reader, &reply, &no_fd, result)) >= 0;) {
        reader->is_streaming = !reply.final;
        if (size)
            sink.data(sink.context, index, reply.data, (size_t)size);
        if (reply.final)
            return;
    }
}

struct read_result reader_read(struct reader *reader, const char *const *paths, size_t count,
                               uint64_t offset, uint64_t limit, struct read_sink sink)
{
    struct read_result result = {0};
    assert(!reader->awaited); /* a sink may not use the reader that calls it */
    for (size_t index = 0; index < count; index++) {
        if (!reader->awaited)
            reader->awaited =
                request_reads(reader, paths + index, count - index, offset, limit, &result);
        if (reader->awaited)
            receive_file(reader, index, sink, &result);
        reader->awaited -= reader->awaited > 0;
        if (sink.done && !sink.done(sink.context, index, &result))
            break;
    }
    if (reader->awaited)
        reader_close(reader);
    return result;
}

static void append(void *buffer, UNUSED size_t index, const char *bytes, size_t size)
{
    buffer_add(buffer, bytes, size);
}

struct read_result reader_read_into(struct reader *reader, const char *path, uint64_t offset,
                                    uint64_t limit, struct buffer *out)
{
    return reader_read(reader, &path, 1, offset, limit,
                       (struct read_sink){.data = append, .context = out});
}

struct read_result reader_gather(struct reader *reader, const char *path, const uint64_t *offsets,
                                 size_t count, size_t size, void *out)
{
    struct reader_request request = {.operation = READER_GATHER, .limit = size};
    struct reader_reply reply;
    struct read_result result = {0};
    int no_fd = -1;
    bool is_partial = false;
    assert(size && size <= sizeof reply.data);
    text_copy(request.gather.path, sizeof request.gather.path, path);
    memset(out, 0, count * size);
    for (size_t done = 0, step; done < count && !result.error; done += step) {
        step = MIN(count - done, MIN((size_t)READER_MAX_PIECES, sizeof reply.data / size));
        memcpy(request.gather.offsets, offsets + done, step * sizeof *offsets);
        if (send_request(reader, &request, sizeof request.gather.path + step * sizeof *offsets,
                         &result) &&
            receive(reader, &reply, &no_fd, &result) == (ssize_t)(step * size)) {
            memcpy((char *)out + done * size, reply.data, step * size);
            is_partial |= reply.is_partial;
        }
    }
    result.is_partial = is_partial;
    return result;
}

/* Reads as many of the ranges as one reply holds, and returns how many that is. */
static size_t read_some_ranges(struct reader *reader, pid_t tid, struct read_request *ranges,
                               size_t count, struct read_result *result)
{
    struct reader_request request;
    struct reader_reply reply;
    size_t taken = 0, size = 0;
    int no_fd = -1;
    while (taken < MIN(count, (size_t)READER_MAX_RANGES) &&
           ranges[taken].size < sizeof reply.data - size - taken)
        size += ranges[taken++].size;
    if (!taken)
        return 0;
    request.operation = READER_MEMORY;
    request.memory.tid = tid;
    memcpy(request.memory.ranges, ranges, taken * sizeof *ranges);
    if (!send_request(reader, &request,
                      (size_t)((char *)&request.memory.ranges[taken] - request.paths), result) ||
        receive(reader, &reply, &no_fd, result) != (ssize_t)(size + taken))
        return taken;
    for (size_t i = 0, at = 0; i < taken; at += ranges[i++].size) {
        memcpy(ranges[i].out, reply.data + at, ranges[i].size);
        ranges[i].is_done = reply.data[size + i];
    }
    return taken;
}

static void read_large_range(struct reader *reader, pid_t tid, struct read_request *range,
                             struct read_result *result)
{
    AUTO_BUFFER struct buffer bytes = {0};
    *result = reader_read_into(reader, proc_path(tid, 0, "mem").text, range->address, range->size,
                               &bytes);
    range->is_done = bytes.size == range->size;
    memcpy(range->out, buffer_text(&bytes), bytes.size);
}

struct read_result reader_read_memory(struct reader *reader, pid_t tid, struct read_request *ranges,
                                      size_t count)
{
    struct read_result result = {0};
    for (size_t i = 0; i < count; i++)
        ranges[i].is_done = false;
    for (size_t done = 0; done < count && !result.blocked && !result.lacks_helper;) {
        const size_t taken = read_some_ranges(reader, tid, ranges + done, count - done, &result);
        if (!taken)
            read_large_range(reader, tid, ranges + done, &result);
        done += taken ?: 1;
    }
    return result;
}

int reader_open_first(struct reader *reader, struct bytes *paths, uint64_t inode, uint64_t limit,
                      struct read_result *result)
{
    struct reader_request request;
    struct reader_reply reply;
    const char *first = paths->next;
    const size_t size = (size_t)(paths->end - first);
    int fd = -1;
    paths->next = paths->end;
    if (size > sizeof request.paths) {
        *result = (struct read_result){.error = ENAMETOOLONG};
        return -1;
    }
    request.operation = READER_OPEN;
    request.offset = 0;
    request.inode = inode;
    request.limit = limit;
    memcpy(request.paths, first, size);
    if (!send_request(reader, &request, size, result))
        return -1;
    while (receive(reader, &reply, &fd, result) >= 0) {
        if (reply.final) {
            paths->next = first + field_number(reply.data, 0, sizeof(size_t));
            break;
        }
        if (reader->copy_deadline_ns && clock_now_ns() > reader->copy_deadline_ns) {
            result->blocked = true;
            give_up(reader, ETIMEDOUT, result);
            break;
        }
    }
    return fd;
}

int reader_open(struct reader *reader, const char *path, uint64_t inode, uint64_t limit,
                struct read_result *result)
{
    struct bytes paths = bytes_of(path, strlen(path) + 1);
    return reader_open_first(reader, &paths, inode, limit, result);
}

const char *read_result_lock(const struct read_result *result)
{
    static const struct {
        const char *channel, *lock;
    } locks[] = {
        {"mm_access", "exec lock"}, {"lock_trace", "exec lock"}, {"access_remote", "mmap lock"},
        {"m_start", "mmap lock"},   {"smaps", "mmap lock"},      {"mmap", "mmap lock"},
        {"vma", "mmap lock"},       {"map_files", "mmap lock"},  {"process_vm", "mmap lock"},
    };
    for (size_t i = 0; i < COUNT_OF(locks); i++)
        if (strstr(result->wait_channel, locks[i].channel))
            return locks[i].lock;
    return NULL;
}

bool reader_has_copied(int fd)
{
    char link[64];
    return proc_read_link(proc_fd_path(getpid(), "fd", fd).text, link, sizeof link) &&
           strcmp(link, "/memfd:auscult (deleted)") == 0;
}
