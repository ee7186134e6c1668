#include "libcore/record/recorder.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/alloc.h"
#include "libcore/base/child.h"
#include "libcore/base/clock.h"
#include "libcore/base/private_file.h"
#include "libcore/base/shortage.h"
#include "libcore/record/event_records.h"

enum { CHUNK_SIZE = 1 << 20, MAX_BACKLOG_SIZE = 32 << 20, POLL_MS = 20 };
#define CLOSE_TIMEOUT_NS (2 * SECOND_NS)

struct recorder {
    struct loop *loop;
    struct callback failed;
    struct private_file file;
    pid_t writer; /* 0 if we write the file ourselves */
    int socket;   /* to the writer, which answers only with its errno, as it ends */
    struct watch *answer, *retry;
    struct buffer chunk, scratch, backlog;
    bool writer_done, is_piped;
    struct error error;
};

/* The writer blocks all signals, so it outlives us until it has written what it was given. */
static _Noreturn void run_writer(int socket, int file)
{
    static char bytes[1 << 16];
    const int kept[] = {socket, file};
    child_detach("auscult-writer", kept, COUNT_OF(kept));
    int error = 0;
    for (ssize_t size; !error && (size = read(socket, bytes, sizeof bytes)) > 0;)
        for (ssize_t done = 0, written; !error && done < size; done += written)
            error = (written = write(file, bytes + done, (size_t)(size - done))) < 0 ? errno : 0;
    if (!error && close(file) < 0)
        error = errno;
    send(socket, &error, sizeof error, MSG_NOSIGNAL);
    _exit(0);
}

static void stop_because(struct recorder *recorder, enum error_kind kind, const char *cause)
{
    if (recorder->error.kind)
        return;
    recorder->file.has_failed = true;
    error_set(&recorder->error, kind,
              "the recording to %s has stopped: %.*s; what was written can be replayed%s",
              recorder->file.path, (int)strcspn(cause, ";"), cause,
              recorder->file.displaced ? " from that name with .partial-*" : "");
    shortage_note_error(&recorder->error);
    buffer_free(&recorder->backlog);
    callback_call(recorder->failed);
}

static void stop(struct recorder *recorder, int reason)
{
    stop_because(recorder, reason == EPIPE ? ERROR_GONE : ERROR_FAILED,
                 reason == EAGAIN ? "it is not being taken" : strerror(reason));
}

static void take_answer(void *context)
{
    struct recorder *recorder = context;
    int reason;
    loop_cancel(&recorder->answer);
    recorder->writer_done = true;
    const ssize_t size = recv(recorder->socket, &reason, sizeof reason, MSG_DONTWAIT);
    if (size != sizeof reason) {
        struct error death;
        shortage_fail_helper("the helper that writes it", recorder->writer, &death);
        stop_because(recorder, death.kind, death.text);
    } else if (reason) {
        stop(recorder, reason);
    }
}

static void send_backlog(void *context)
{
    struct recorder *recorder = context;
    struct buffer *backlog = &recorder->backlog;
    loop_cancel(&recorder->retry);
    if (!recorder->writer) {
        if (!write_fully(recorder->file.fd, backlog->data, backlog->size))
            stop(recorder, errno);
        backlog->size = 0;
        return;
    }
    const ssize_t sent =
        send(recorder->socket, backlog->data, backlog->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0)
        buffer_consume(backlog, (size_t)sent);
    if (backlog->size > MAX_BACKLOG_SIZE)
        stop(recorder, EAGAIN);
    if (backlog->size)
        recorder->retry = loop_timer(recorder->loop, POLL_MS * MILLISECOND_NS, 0,
                                     (struct callback){send_backlog, recorder});
}

static void start_writer(struct recorder *recorder)
{
    int socket;
    const pid_t writer = child_fork(SOCK_STREAM, &socket);
    if (writer == 0)
        run_writer(socket, recorder->file.fd);
    if (writer < 0) {
        errno = 0; /* we do without, and the next error has a cause of its own */
        return;
    }
    struct stat status;
    recorder->is_piped = fstat(recorder->file.fd, &status) == 0 &&
                         (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
    close_fd(&recorder->file.fd);
    recorder->writer = writer;
    recorder->socket = socket;
    recorder->answer = loop_on_readable(recorder->loop, recorder->socket,
                                        (struct callback){take_answer, recorder});
}

static void destroy(struct recorder *recorder)
{
    loop_cancel(&recorder->answer);
    loop_cancel(&recorder->retry);
    close_fd(&recorder->socket);
    private_file_close(&recorder->file, &recorder->error);
    buffer_free(&recorder->chunk);
    buffer_free(&recorder->scratch);
    buffer_free(&recorder->backlog);
    free(recorder);
}

/* A file that was there is replaced only once there is something to record. */
struct recorder *recorder_open(struct loop *loop, const char *path, struct callback failed,
                               struct error *error)
{
    struct recorder *recorder = NEW(struct recorder, .loop = loop, .failed = failed, .socket = -1);
    AUTO_BUFFER struct buffer header = {0};
    recording_add_header(&header);
    if (private_file_open(&recorder->file, path, error) &&
        (write_fully(recorder->file.fd, header.data, header.size) ||
         fail(error, ERROR_FAILED, "cannot write %s: %s; choose another file", path,
              strerror(errno)))) {
        start_writer(recorder);
        alloc_keep_reserve();
        return recorder;
    }
    destroy(recorder);
    return NULL;
}

static void end_chunk(struct recorder *recorder)
{
    const struct buffer records = recorder->chunk;
    recorder->chunk.size = 0;
    if (recorder->error.kind)
        return;
    if (!private_file_commit(&recorder->file, &recorder->error)) {
        callback_call(recorder->failed);
        return;
    }
    recording_add_chunk(&recorder->backlog, &records);
    send_backlog(recorder);
}

static void take_event(void *context, const struct event *event)
{
    struct recorder *recorder = context;
    struct event end;
    if (event->kind == EVENT_SNAPSHOT && shortage_noted())
        return;
    /* Names may have been left out since the source ended, so a replay must say so too. */
    if (event->kind == EVENT_END && shortage_noted()) {
        end =
            (struct event){.kind = EVENT_END, .time_ns = event->time_ns, .error = shortage_noted()};
        event = &end;
    }
    event_write(&recorder->chunk, &recorder->scratch, event);
    if (event_is_flushed(event->kind) || recorder->chunk.size >= CHUNK_SIZE)
        end_chunk(recorder);
}

struct event_sink recorder_sink(struct recorder *recorder)
{
    return (struct event_sink){take_event, recorder};
}

const struct error *recorder_error(const struct recorder *recorder)
{
    return recorder->error.kind ? &recorder->error : NULL;
}

/* A pipe's reader may take its time, as with any program, until we are interrupted. */
static void await_writer(struct recorder *recorder)
{
    int64_t deadline_ns = clock_now_ns() + CLOSE_TIMEOUT_NS;
    while (!recorder->writer_done && clock_now_ns() < deadline_ns) {
        const size_t left = recorder->backlog.size;
        if (left)
            send_backlog(recorder);
        if ((recorder->is_piped || recorder->backlog.size < left) && !loop_was_interrupted())
            deadline_ns = clock_now_ns() + CLOSE_TIMEOUT_NS;
        if (!recorder->backlog.size)
            shutdown(recorder->socket, SHUT_WR);
        struct pollfd writer = {.fd = recorder->socket,
                                .events = POLLIN | (recorder->backlog.size ? POLLOUT : 0)};
        if (poll(&writer, 1, POLL_MS) > 0 && writer.revents & ~POLLOUT)
            take_answer(recorder);
    }
    if (!recorder->writer_done)
        stop(recorder, EAGAIN);
    child_end(recorder->writer);
}

bool recorder_close(struct recorder *recorder, bool spares_old, struct error *error)
{
    recorder->file.has_failed |= spares_old;
    recorder->failed = (struct callback){0};
    if (!recorder->file.temporary) {
        recording_add_record(&recorder->chunk, RECORD_END, NULL, 0);
        end_chunk(recorder);
    }
    if (recorder->writer)
        await_writer(recorder);
    /* A reader that has closed its pipe is no failure. */
    const bool succeeded = !recorder->error.kind || recorder->error.kind == ERROR_GONE;
    if (!succeeded)
        *error = recorder->error;
    destroy(recorder);
    return succeeded;
}
