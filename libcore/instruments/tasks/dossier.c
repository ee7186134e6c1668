#include "libcore/instruments/tasks/dossier.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/instruments/waits/public.h"
#include "libcore/linux/proc/cgroup.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/sockets/sockets.h"
#include "libcore/process/target.h"

#define READ_TIMEOUT_NS (100 * MILLISECOND_NS)

struct clerk {
    struct process_label process;
    struct task_reader files;
};

void dossier_free(void *pointer)
{
    struct dossier *dossier = pointer;
    if (!dossier)
        return;
    vec_free(&dossier->details);
    intern_free(&dossier->texts);
    free(dossier);
}

static void add(struct dossier *dossier, const char *name, const char *value)
{
    const struct detail detail = {intern_text(&dossier->texts, name),
                                  value ? intern_text(&dossier->texts, value) : NULL};
    vec_push(&dossier->details, detail);
}

static void add_numbered(struct dossier *dossier, int number, const char *value)
{
    char name[16];
    snprintf(name, sizeof name, "%d", number);
    add(dossier, name, value);
}

static const char *excuse(int error)
{
    return error == EACCES || error == EPERM ? "not yours to see; root can"
           : error == ETIMEDOUT              ? "cannot be read: the process's mmap lock is held"
                                             : "unknown";
}

static void add_link(struct dossier *dossier, const char *name, pid_t tid, const char *file)
{
    char target[PATH_MAX];
    const bool readable = proc_read_link(proc_path(tid, 0, file).text, target, sizeof target);
    add(dossier, name, readable ? target : excuse(errno));
}

static void add_overview(struct dossier *dossier, struct clerk *clerk, pid_t tid)
{
    AUTO_BUFFER struct buffer command = {0};
    const struct read_result result = reader_read_at(
        &clerk->files.reader, proc_path(tid, 0, "cmdline").text, 0, READER_SMALL_FILE,
        (struct read_sink){.data = read_into_buffer, .context = &command});
    add(dossier, "Process", NULL);
    add(dossier, "command", result.error ? excuse(result.error) : proc_parse_command(&command));
    add_link(dossier, "program", tid, "exe");
    add_link(dossier, "directory", tid, "cwd");
    const struct cgroup_state cgroup = cgroup_read_state(clerk->process.id.pid);
    add(dossier, "cgroup", *cgroup.path ? cgroup.path : "unknown");
}

static void add_threads(struct dossier *dossier, const facts_list *threads)
{
    AUTO_BUFFER struct buffer text = {0};
    add(dossier, "Threads", NULL);
    vec_each (facts, threads) {
        const char *call = wait_call(facts)->name;
        if (!facts->state)
            continue;
        text.size = 0;
        buffer_printf(&text, "%c  %s", facts->state, facts->name);
        if (call || *facts->wait_channel)
            buffer_printf(&text, ", in %s", call ?: facts->wait_channel);
        if (facts->kind > WAIT_IDLE && facts->kind != WAIT_UNKNOWN)
            buffer_printf(&text, ", waiting: %s", wait_kind_label(facts->kind));
        add_numbered(dossier, facts->tid, buffer_text(&text));
    }
}

static void add_files(struct dossier *dossier, pid_t tid)
{
    CLEANUP(sockets_free) struct sockets sockets = {.pid = tid};
    pid_list fds = {0};
    char target[PATH_MAX];
    add(dossier, "Open files", NULL);
    if (!proc_list(proc_path(tid, 0, "fd").text, &fds))
        add(dossier, "-", excuse(errno));
    vec_each (fd, &fds)
        if (proc_read_link(proc_fd_path(tid, "fd", *fd).text, target, sizeof target))
            add_numbered(dossier, *fd, sockets_describe(&sockets, target) ?: target);
    vec_free(&fds);
}

/* The columns of this file have fixed widths, and the names hold blanks. */
void dossier_parse_limits(struct dossier *dossier, char *text)
{
    enum { NAME_WIDTH = 25 };
    char soft[24], hard[24], unit[16];
    add(dossier, "Limits", NULL);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        unit[0] = '\0';
        if (!text_after(line, "Max ") || strlen(line) <= NAME_WIDTH ||
            sscanf(line + NAME_WIDTH, "%23s %23s %15s", soft, hard, unit) < 2)
            continue;
        char *end = line + NAME_WIDTH;
        while (end[-1] == ' ')
            end--;
        *end = '\0';
        AUTO_BUFFER struct buffer value = {0};
        buffer_printf(&value, "%s soft, %s hard%s%s%s", soft, hard, *unit ? " (" : "", unit,
                      *unit ? ")" : "");
        add(dossier, text_after(line, "Max ") ?: line, buffer_text(&value));
    }
}

static void add_limits(struct dossier *dossier, pid_t tid)
{
    char text[4096] = "";
    proc_read(proc_path(tid, 0, "limits").text, text, sizeof text);
    dossier_parse_limits(dossier, text);
}

static void *perform(void *state, UNUSED const void *request)
{
    SHORTAGE_SCOPE(shortage);
    struct clerk *clerk = state;
    struct dossier *dossier = alloc_zeroed(1, sizeof *dossier);
    facts_list threads = {0};
    clerk->files.budget_ns = 2 * READ_TIMEOUT_NS;
    thread_probe_list(&threads, clerk->process.id.pid);
    thread_probe(&clerk->files, &threads, true);

    pid_t live = 0;
    vec_each (facts, &threads)
        live = live || !facts->state || facts->state == 'Z' ? live : facts->tid;
    if (live && (threads.items[0].unreadable || process_is_present(clerk->process.id))) {
        add_overview(dossier, clerk, live);
        add_threads(dossier, &threads);
        add_files(dossier, live);
        add_limits(dossier, live);
    } else {
        process_fail_gone(&clerk->process, &dossier->error);
    }
    if (shortage.error.kind)
        dossier->error = shortage.error;
    vec_free(&threads);
    return dossier;
}

static void free_clerk(void *state)
{
    reader_close(&((struct clerk *)state)->files.reader);
    free(state);
}

struct job *dossier_start(struct loop *loop, const struct process_label *process,
                          void (*receive)(void *owner, void *dossier), void *owner)
{
    static const struct job_kind kind = {perform, free_clerk, dossier_free};
    struct clerk *clerk = NEW(struct clerk, .process = *process,
                              .files.reader = {.timeout_ns = READ_TIMEOUT_NS, .is_optional = true});
    return job_start(loop, &kind, clerk, receive, owner);
}
