#include "libcore/session/replay.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "libcore/base/alloc.h"
#include "libcore/record/event_records.h"

enum { PIECE_SIZE = 16384 };

struct replay {
    struct source source;
    struct loop *loop;
    const struct source_request *request;
    struct event_sink sink;
    int fd;
    struct watch *input, *ending;
    struct recording_parser parser;
    struct event_reader reader;
    struct replay_status status;
    bool is_text, is_ready;
};

static struct replay *replay_of(struct source *source)
{
    assert(source->kind == &replay_source);
    return CONTAINER_OF(source, struct replay, source);
}

/* A recording may grow while it is read. */
static int64_t update_size(struct replay *replay)
{
    struct stat file;
    replay->status.is_file = fstat(replay->fd, &file) == 0 && S_ISREG(file.st_mode);
    return replay->status.size = replay->status.is_file ? file.st_size : 0;
}

enum writer { WRITER_NONE, WRITER_PRESENT, WRITER_UNKNOWN };

/*
 * The kernel refuses a read lease on a file that anyone has open for writing, be that a recorder or
 * ssh. NFS and SMB refuse for other reasons too, and no lease sees another machine's writers.
 */
static enum writer find_writer(int fd)
{
    static const uint32_t shared[] = {NFS_SUPER_MAGIC,  CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC,
                                      CEPH_SUPER_MAGIC, V9FS_MAGIC,       FUSE_SUPER_MAGIC};
    struct statfs system;
    /* Whoever opens the file while we hold the lease sends us a signal, and SIGIO would kill. */
    if (fstatfs(fd, &system) < 0 || fcntl(fd, F_SETSIG, SIGURG) < 0)
        return WRITER_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        if ((uint32_t)system.f_type == shared[i])
            return WRITER_UNKNOWN;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN ? WRITER_PRESENT : WRITER_UNKNOWN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return WRITER_NONE;
}

/* For an input that ends without the final record. True if there is more to read after all. */
static bool explain_early_end(struct replay *replay, struct error *error)
{
    static const char *const reasons[] = {
        [WRITER_NONE] = "was cut short, as by a crash or a full disk; it is shown up to the cut",
        [WRITER_PRESENT] = "is still being written; it is shown as far as it goes",
        [WRITER_UNKNOWN] = "was cut short or is still being written; it is shown as far as it goes",
    };
    const enum writer writer = replay->status.is_file ? find_writer(replay->fd) : WRITER_UNKNOWN;
    if (writer == WRITER_NONE && lseek(replay->fd, 0, SEEK_CUR) < update_size(replay))
        return true;
    return fail(error, ERROR_GONE, "%s %s", replay->parser.name, reasons[writer]);
}

static const char *tool_for(uint64_t recorded, enum stream_type wanted)
{
    if (wanted == STREAM_SNAPSHOTS &&
        (recorded == STREAM_FILE_CALLS || recorded == STREAM_CALL_TOTALS))
        return "fsusage or scusage";
    return recorded == STREAM_FILE_CALLS      ? "fsusage"
           : recorded == STREAM_CALL_TOTALS   ? "scusage"
           : recorded == STREAM_ALLOCATIONS   ? "mallocdebug"
           : recorded == STREAM_TIMED_SAMPLES ? "prof report"
           : recorded == STREAM_TRACE         ? "systrace"
           : recorded == STREAM_SNAPSHOTS     ? "ptop"
                                              : "a newer Auscult";
}

static void take_ready(struct replay *replay, const struct event *event)
{
    const enum stream_type wanted = replay->request->stream_type;
    if (event->label.stream_type != wanted) {
        error_set(&replay->status.fault, ERROR_FAILED,
                  "%s is another tool's recording; replay it with %s", replay->parser.name,
                  tool_for(event->label.stream_type, wanted));
    } else if (!replay->is_ready) {
        replay->is_ready = true;
        event_send(replay->sink, *event);
    }
}

static void take_event(void *context, const struct event *event)
{
    static const struct event ready_for_snapshots = {
        .kind = EVENT_READY,
        .label = {.stream_type = STREAM_SNAPSHOTS, .source = "", .targets = ""}};
    struct replay *replay = context;
    if (event->kind == EVENT_SNAPSHOT && !replay->is_ready)
        take_ready(replay, &ready_for_snapshots);
    if (event->kind == EVENT_READY)
        take_ready(replay, event);
    else if (event->kind == EVENT_END && event->error)
        replay->status.recorded_error = *event->error;
    else if (event->kind != EVENT_END && replay->is_ready &&
             (event->kind != EVENT_CALL ||
              call_filter_passes(&replay->request->filter, event->call)))
        replay->sink.take(replay->sink.context, event);
}

/* False once there is no more to come. */
static bool take_piece(struct replay *replay)
{
    struct recording_parser *parser = &replay->parser;
    struct error *fault = &replay->status.fault;
    char bytes[PIECE_SIZE];
    const ssize_t size = read(replay->fd, bytes, sizeof bytes);
    if (size < 0)
        return errno == EINTR || errno == EAGAIN ||
               fail(fault, ERROR_FAILED, "cannot read %s: %s", parser->name, strerror(errno));
    replay->is_text |= !replay->status.read_bytes && (!size || bytes[0] != RECORDING_FIRST_BYTE);
    replay->status.read_bytes += size;
    update_size(replay);
    if (replay->is_text && replay->request->take_text)
        return size && replay->request->take_text(replay->sink.context, bytes, (size_t)size, fault);
    if (size == 0 && !parser->has_header)
        return fail(fault, ERROR_FAILED, "%s is not a recording; make one with --record",
                    parser->name);
    if (size == 0)
        return !parser->has_ended && explain_early_end(replay, fault);

    recording_parser_feed(parser, bytes, (size_t)size);
    for (struct record record; !fault->kind && !replay->ending &&
                               recording_parser_next(parser, &record, fault) == PARSED_RECORD;)
        if (!event_read(&replay->reader, &record, (struct event_sink){take_event, replay}))
            replay_reject(&replay->source);
    return !fault->kind;
}

static void stop_reading(struct replay *replay)
{
    loop_cancel(&replay->input);
    loop_cancel(&replay->ending);
    close_fd(&replay->fd);
}

static void send_end(void *context)
{
    struct replay *replay = context;
    const struct replay_status *status = &replay->status;
    struct error error = {0};
    if (status->fault.kind == ERROR_GONE)
        event_notify(replay->sink, "%s", status->fault.text);
    else
        error = status->fault;
    if (!error.kind && status->recorded_error.kind)
        error_set(&error, ERROR_FAILED, "the run that was recorded failed: %s",
                  status->recorded_error.text);
    stop_reading(replay);
    event_send(replay->sink,
               (struct event){.kind = EVENT_END, .error = error.kind ? &error : NULL});
}

static void on_readable(void *replay)
{
    if (!take_piece(replay))
        send_end(replay);
}

static struct source *open_source(const struct source_kind *kind, struct loop *loop,
                                  const struct source_request *request,
                                  UNUSED const struct target_list *targets, struct event_sink sink,
                                  struct error *error)
{
    const char *path = request->replay_path;
    const bool is_stdin = strcmp(path, "-") == 0;
    const int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                            : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        error_set(error, ERROR_FAILED, "cannot read %s: %s; check the path", path, strerror(errno));
        return NULL;
    }
    struct replay *replay =
        NEW(struct replay, .source.kind = kind, .loop = loop, .request = request, .sink = sink,
            .fd = fd, .parser.name = is_stdin ? "the input" : path);
    update_size(replay);
    replay->input = loop_on_readable(loop, fd, (struct callback){on_readable, replay});
    return &replay->source;
}

static void finish_source(struct source *source)
{
    struct replay *replay = replay_of(source);
    stop_reading(replay);
    replay->ending = loop_timer(replay->loop, 0, 0, (struct callback){send_end, replay});
}

static void close_source(struct source *source)
{
    struct replay *replay = replay_of(source);
    stop_reading(replay);
    recording_parser_free(&replay->parser);
    event_reader_free(&replay->reader);
    free(replay);
}

const struct source_kind replay_source = {
    .name = "replay",
    .open = open_source,
    .finish = finish_source,
    .close = close_source,
};

const struct replay_status *replay_status(struct source *source)
{
    return &replay_of(source)->status;
}

void replay_reject(struct source *source)
{
    struct replay *replay = replay_of(source);
    error_set(&replay->status.fault, ERROR_FAILED,
              "%s holds a damaged record; what came before is sound", replay->parser.name);
}
