#include "libcore/process/output_readers.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/process/holders.h"

enum { MAX_ANCESTORS = 256, MAX_READERS = 64 };

struct search {
    struct holder_index index;
    pid_list ancestors;
    pid_t tool;
    pid_list *found;
};

struct output_destination output_destination_of(int fd)
{
    struct output_destination destination = {0};
    struct statx status;
    struct ucred peer;
    proc_read_link(proc_fd_path(getpid(), "fd", fd).text, destination.name,
                   sizeof destination.name);
    destination.is_pipe =
        statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) == 0 &&
        S_ISFIFO(status.stx_mode);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0)
        destination.peer = peer.pid;
    return destination;
}

static bool has_open(pid_t pid, int fd, const char *name)
{
    AUTO_DESCRIPTOR struct descriptor file = descriptor_read(pid, fd);
    return file.name && strcmp(file.name, name) == 0;
}

static void keep_likeliest(pid_list *pids, const pid_list *likely)
{
    if (vec_any(pid, pids, pid_list_has(likely, *pid)))
        vec_filter(pid, pids, pid_list_has(likely, *pid));
}

/* A shell holds both ends for a moment while it builds a pipeline, and is no reader then. */
static void find_readers(struct search *search, const char *pipe, pid_list *readers)
{
    AUTO_VEC pid_list likely = {0};
    holders_of_file(&search->index, pipe, USE_READ, NULL, readers);
    vec_each (pid, readers)
        if (has_open(*pid, STDIN_FILENO, pipe) || !pid_list_has(&search->ancestors, *pid))
            vec_push(&likely, *pid);
    keep_likeliest(readers, &likely);
}

/* Each container numbers its terminals for itself, so an ancestor is the better match. */
static void find_masters(struct search *search, const char *number, pid_list *masters)
{
    char note[64];
    snprintf(note, sizeof note, "tty-index:\t%.20s\n", number);
    holders_of_file(&search->index, "/dev/ptmx", USE_ANY, note, masters);
    if (masters->count == 0)
        holders_of_file(&search->index, "/dev/pts/ptmx", USE_ANY, note, masters);
    keep_likeliest(masters, &search->ancestors);
}

static void follow(struct search *search, const char *name, bool is_pipe);

/* A multiplexer writes to its clients' terminals, which it holds open itself. */
static void add_reader(struct search *search, pid_t pid, bool is_master)
{
    if (pid == search->tool || pid_list_has(search->found, pid) ||
        search->found->count >= MAX_READERS)
        return;
    vec_push(search->found, pid);
    AUTO_DESCRIPTOR_LIST descriptor_list list = {0};
    descriptor_list_read(&list, pid, is_master ? SIZE_MAX : STDOUT_FILENO + 1);
    vec_each (file, &list)
        if (is_master || file->fd == STDOUT_FILENO)
            follow(search, file->name, file->fd == STDOUT_FILENO && file->type == DESCRIPTOR_PIPE);
}

static void follow(struct search *search, const char *name, bool is_pipe)
{
    const char *terminal = text_after(name, "/dev/pts/");
    AUTO_VEC pid_list next = {0};
    if (terminal)
        find_masters(search, terminal, &next);
    else if (is_pipe)
        find_readers(search, name, &next);
    vec_each (pid, &next)
        add_reader(search, *pid, terminal);
}

static void list_candidates(const struct search *search, const pid_list *traced, pid_list *pids)
{
    const pid_t session = getsid(search->tool);
    proc_list("/proc", pids);
    vec_filter(pid, pids,
               !traced || getsid(*pid) == session || pid_list_has(&search->ancestors, *pid) ||
                   pid_list_has(traced, *pid));
}

void output_readers_find(const struct output_destination *destination, pid_t tool,
                         const pid_list *traced, pid_list *found)
{
    AUTO_VEC pid_list candidates = {0};
    struct search search = {.index.among = &candidates, .tool = tool, .found = found};
    struct task_stat stat = {.ppid = tool};
    while (search.ancestors.count < MAX_ANCESTORS && proc_read_status(stat.ppid, 0, &stat) &&
           stat.ppid)
        vec_push(&search.ancestors, stat.ppid);
    list_candidates(&search, traced, &candidates);

    /* A socket that init made, as for the journal, is served by some other process. */
    if (destination->peer > 1 && pid_list_has(&search.ancestors, destination->peer))
        add_reader(&search, destination->peer, false);
    follow(&search, destination->name, destination->is_pipe);
    holder_index_free(&search.index);
    vec_free(&search.ancestors);
}
