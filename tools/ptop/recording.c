#include "tools/ptop/recording.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "libcore/base/child.h"
#include "libcore/base/shortage.h"
#include "libcore/instruments/tasks/report/snapshot_filter.h"
#include "libcore/session/event_batch.h"

enum { OPEN_TIMEOUT_MS = 500, MAX_BACKLOG_SIZE = 16 << 20 };

struct recording {
    struct loop *loop;
    const char *path;
    struct list_scope *scope;
    struct callback failed;
    bool survives_shortages;
    struct snapshot_filter filter;
    struct recorder *recorder; /* NULL until the file is open */
    struct error error;        /* why it never will be */

    pid_t opener; /* a helper that tries the path first, and answers on `socket`; or 0 */
    int socket;
    struct watch *answer;
    struct event_batch backlog;
};

/* It keeps a FIFO open until it is ended, so that the reader sees no end in between. */
static _Noreturn void run_opener(int socket, const char *path)
{
    const int kept[] = {socket, open(".", O_PATH | O_DIRECTORY)};
    struct stat status;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    child_detach("auscult-opener", kept, COUNT_OF(kept));
    (void)!fchdir(kept[1]);
    if (lstat(path, &status) == 0 && S_ISFIFO(status.st_mode) && status.st_uid == geteuid())
        (void)!open(path, O_WRONLY | O_NOFOLLOW | O_NOCTTY);
    else
        statfs(dirname(alloc_text(path)), &(struct statfs){0}); /* which no cache answers */
    send(socket, "", 1, MSG_NOSIGNAL);
    recv(socket, &(char){0}, 1, 0);
    _exit(0);
}

static void end_opener(struct recording *recording)
{
    loop_cancel(&recording->answer);
    close_fd(&recording->socket);
    if (recording->opener)
        child_end(recording->opener);
    recording->opener = 0;
    event_batch_free(&recording->backlog);
}

/* A snapshot says itself what it lacks, and those after it build on it, so none may be dropped. */
static void add_snapshot(void *context, const struct event *event)
{
    const struct recording *recording = context;
    struct shortage_scope shortage;
    if (recording->survives_shortages)
        shortage_enter(&shortage);
    event_send(recorder_sink(recording->recorder), *event);
    if (recording->survives_shortages)
        shortage_leave(&shortage);
}

static bool open_recorder(struct recording *recording)
{
    recording->recorder =
        recorder_open(recording->loop, recording->path, recording->failed, &recording->error);
    if (recording->recorder)
        event_batch_send(&recording->backlog, (struct event_sink){add_snapshot, recording});
    end_opener(recording);
    return recording->recorder;
}

static void take_answer(void *context)
{
    struct recording *recording = context;
    if (!open_recorder(recording))
        callback_call(recording->failed);
}

static bool has_answered(const struct recording *recording)
{
    return poll(&(struct pollfd){.fd = recording->socket, .events = POLLIN}, 1, OPEN_TIMEOUT_MS) >
           0;
}

struct recording *recording_open(struct loop *loop, const char *path, struct list_scope *scope,
                                 bool survives_shortages, struct callback failed,
                                 struct error *error)
{
    struct recording *recording =
        NEW(struct recording, .loop = loop, .path = path, .scope = scope, .failed = failed,
            .survives_shortages = survives_shortages, .socket = -1);
    const pid_t opener = strcmp(path, "-") ? child_fork(SOCK_STREAM, &recording->socket) : -1;
    if (opener == 0)
        run_opener(recording->socket, path);
    recording->opener = MAX(opener, 0);
    if (opener > 0 && !has_answered(recording)) {
        recording->answer =
            loop_on_readable(loop, recording->socket, (struct callback){take_answer, recording});
    } else if (!open_recorder(recording)) {
        *error = recording->error;
        free(recording);
        return NULL;
    }
    return recording;
}

static void give_up(struct recording *recording)
{
    error_set(&recording->error, ERROR_FAILED,
              "nothing was recorded, since %s did not open; give the pipe a reader, or check the "
              "mount",
              recording->path);
    end_opener(recording);
}

void recording_take(struct recording *recording, const struct machine *machine,
                    const void *snapshot, size_t size)
{
    AUTO_BUFFER struct buffer filtered = {0};
    if (list_scope_is_limited(recording->scope)) {
        list_scope_follow(recording->scope, machine);
        snapshot_filter_write(&recording->filter, recording->scope, machine,
                              bytes_of(snapshot, size), &filtered);
        snapshot = filtered.data;
        size = filtered.size;
    }
    const struct event event = {.kind = EVENT_SNAPSHOT, .snapshot = {snapshot, size}};
    if (recording->recorder)
        add_snapshot(recording, &event);
    else if (recording->opener)
        event_batch_add(&recording->backlog, &event);
    if (recording->backlog.store.size > MAX_BACKLOG_SIZE) {
        give_up(recording);
        callback_call(recording->failed);
    }
}

bool recording_is_waiting(const struct recording *recording)
{
    return recording->opener;
}

const struct error *recording_error(const struct recording *recording)
{
    if (recording->recorder)
        return recorder_error(recording->recorder);
    return recording->error.kind ? &recording->error : NULL;
}

bool recording_close(struct recording *recording, bool spares_old, struct error *error)
{
    recording->failed = (struct callback){0};
    if (recording->opener && has_answered(recording))
        open_recorder(recording);
    else if (recording->opener)
        give_up(recording);
    if (!recording->recorder)
        *error = recording->error;
    const bool is_whole =
        recording->recorder && recorder_close(recording->recorder, spares_old, error);
    snapshot_filter_free(&recording->filter);
    free(recording);
    return is_whole;
}
