#include "libcore/session/replay.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "libcore/base/alloc.h"
#include "libcore/record/event.h"

enum { PIECE_SIZE = 16384 };

struct replay {
    int fd;
    struct watch *watch;
    struct replay_listener listener;
    struct recording_parser parser;
    int64_t done;
    bool is_other;
};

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
static bool explain_early_end(const struct replay *replay, struct error *error)
{
    static const char *const reasons[] = {
        [WRITER_NONE] = "was cut short, as by a crash or a full disk; it is shown up to the cut",
        [WRITER_PRESENT] = "is still being written; it is shown as far as it goes",
        [WRITER_UNKNOWN] = "was cut short or is still being written; it is shown as far as it goes",
    };
    const enum writer writer = replay_is_of_file(replay) ? find_writer(replay->fd) : WRITER_UNKNOWN;
    struct stat status;
    if (writer == WRITER_NONE && fstat(replay->fd, &status) == 0 &&
        lseek(replay->fd, 0, SEEK_CUR) < status.st_size)
        return true;
    return fail(error, ERROR_GONE, "%s %s", replay->parser.name, reasons[writer]);
}

/* False once there is no more to come. */
static bool take_piece(struct replay *replay, struct error *error)
{
    struct recording_parser *parser = &replay->parser;
    char bytes[PIECE_SIZE];
    const ssize_t size = read(replay->fd, bytes, sizeof bytes);
    if (size < 0)
        return errno == EINTR || errno == EAGAIN ||
               fail(error, ERROR_FAILED, "cannot read %s: %s", parser->name, strerror(errno));
    replay->is_other |= !replay->done && (!size || bytes[0] != RECORDING_FIRST_BYTE);
    replay->done += size;
    if (replay->is_other && replay->listener.take_other)
        return size &&
               replay->listener.take_other(replay->listener.context, bytes, (size_t)size, error);
    if (size == 0 && !parser->has_header)
        return fail(error, ERROR_FAILED, "%s is not a recording; make one with --record",
                    parser->name);
    if (size == 0)
        return !parser->has_ended && explain_early_end(replay, error);

    recording_parser_feed(parser, bytes, (size_t)size);
    struct record record;
    enum parsed parsed;
    while ((parsed = recording_parser_next(parser, &record, error)) == PARSED_RECORD)
        if (!replay->listener.take(replay->listener.context, &record))
            return fail(error, ERROR_FAILED, "%s holds a damaged record; what came before is sound",
                        parser->name);
    return parsed == PARSED_ALL;
}

static void on_readable(void *context)
{
    struct replay *replay = context;
    struct error error = {0};
    if (take_piece(replay, &error))
        return;
    loop_cancel(&replay->watch);
    replay->listener.end(replay->listener.context, &error);
}

struct replay *replay_open(struct loop *loop, const char *path, struct replay_listener listener,
                           struct error *error)
{
    const bool is_stdin = strcmp(path, "-") == 0;
    const int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                            : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        error_set(error, ERROR_FAILED, "cannot read %s: %s; check the path", path, strerror(errno));
        return NULL;
    }
    struct replay *replay = NEW(struct replay, .fd = fd, .listener = listener,
                                .parser.name = is_stdin ? "the input" : path);
    replay->watch = loop_on_readable(loop, fd, (struct callback){on_readable, replay});
    return replay;
}

bool replay_is_of_file(const struct replay *replay)
{
    struct stat status;
    return fstat(replay->fd, &status) == 0 && S_ISREG(status.st_mode);
}

void replay_progress(const struct replay *replay, int64_t *done, int64_t *size)
{
    struct stat status;
    *done = replay->done;
    *size = fstat(replay->fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
}

void replay_refuse(const char *path, uint64_t stream_type, struct error *error)
{
    const char *tool = stream_type == STREAM_FILE_CALLS      ? "fsusage"
                       : stream_type == STREAM_CALL_TOTALS   ? "scusage"
                       : stream_type == STREAM_ALLOCATIONS   ? "mallocdebug"
                       : stream_type == STREAM_TIMED_SAMPLES ? "prof report"
                       : stream_type == STREAM_TRACE         ? "systrace"
                       : stream_type == 0                    ? "ptop"
                                                             : "a newer Auscult";
    error_set(error, ERROR_FAILED, "%s is another tool's recording; replay it with %s", path, tool);
}

void replay_close(struct replay *replay)
{
    if (!replay)
        return;
    loop_cancel(&replay->watch);
    close_fd(&replay->fd);
    recording_parser_free(&replay->parser);
    free(replay);
}
