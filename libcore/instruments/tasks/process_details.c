#include "libcore/instruments/tasks/process_details.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/instruments/waits/public.h"
#include "libcore/linux/proc/cgroup.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/sockets/sockets.h"
#include "libcore/process/descriptor_list.h"
#include "libcore/process/target.h"

#define READ_TIMEOUT_NS (100 * MILLISECOND_NS)

struct details_reader {
    struct process_label process;
    struct task_reader files;
};

void process_details_free(void *pointer)
{
    struct process_details *details = pointer;
    if (!details)
        return;
    vec_free(&details->items);
    intern_free(&details->texts);
    free(details);
}

static void add(struct process_details *details, const char *name, const char *value)
{
    vec_push(&details->items, (struct detail){.name = intern_text(&details->texts, name),
                                              .value = intern_text(&details->texts, value)});
}

static void add_numbered(struct process_details *details, int number, const char *value)
{
    char name[16];
    snprintf(name, sizeof name, "%d", number);
    add(details, name, value);
}

static const char *failure_text(int error)
{
    return error == EACCES || error == EPERM ? "not yours to see; root can"
           : error == ETIMEDOUT              ? "cannot be read: the process's mmap lock is held"
                                             : "unknown";
}

static void add_link(struct process_details *details, const char *name, pid_t tid, const char *file)
{
    char target[PATH_MAX];
    const bool readable = proc_read_link(proc_path(tid, 0, file).text, target, sizeof target);
    add(details, name, readable ? target : failure_text(errno));
}

static void add_overview(struct process_details *details, struct details_reader *reader, pid_t tid)
{
    AUTO_BUFFER struct buffer command = {0};
    const struct read_result result = reader_read_into(
        &reader->files.reader, proc_path(tid, 0, "cmdline").text, 0, READER_SMALL_FILE, &command);
    add(details, "Process", NULL);
    add(details, "command",
        result.error ? failure_text(result.error) : proc_parse_command(&command));
    add_link(details, "program", tid, "exe");
    add_link(details, "directory", tid, "cwd");
    const struct cgroup_state cgroup = cgroup_read_state(reader->process.id.pid);
    add(details, "cgroup", *cgroup.path ? cgroup.path : "unknown");
}

static void add_threads(struct process_details *details, const facts_list *threads)
{
    AUTO_BUFFER struct buffer text = {0};
    add(details, "Threads", NULL);
    vec_each (facts, threads) {
        const char *call = wait_call(facts)->name;
        if (!facts->state)
            continue;
        buffer_format(&text, "%c  %s", facts->state, facts->name);
        if (call || *facts->wait_channel)
            buffer_printf(&text, ", in %s", call ?: facts->wait_channel);
        if (!wait_is_running_or_idle(facts->kind) && facts->kind != WAIT_UNKNOWN)
            buffer_printf(&text, ", waiting: %s", wait_kind_label(facts->kind));
        add_numbered(details, facts->tid, buffer_text(&text));
    }
}

static void add_files(struct process_details *details, pid_t tid)
{
    CLEANUP(sockets_free) struct sockets sockets = {.pid = tid};
    AUTO_DESCRIPTOR_LIST descriptor_list list = {0};
    add(details, "Open files", NULL);
    if (!descriptor_list_read(&list, tid, SIZE_MAX))
        add(details, "-", failure_text(errno));
    vec_each (file, &list)
        add_numbered(details, file->fd, sockets_describe(&sockets, file->name) ?: file->name);
}

/* The columns of this file have fixed widths, and the names hold blanks. */
void process_details_parse_limits(struct process_details *details, char *text)
{
    enum { NAME_WIDTH = 25 };
    char soft[24], hard[24], unit[16];
    add(details, "Limits", NULL);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        unit[0] = '\0';
        if (!text_after(line, "Max ") || strlen(line) <= NAME_WIDTH ||
            sscanf(line + NAME_WIDTH, "%23s %23s %15s", soft, hard, unit) < 2)
            continue;
        line[NAME_WIDTH] = '\0';
        AUTO_BUFFER struct buffer value = {0};
        buffer_printf(&value, "%s soft, %s hard%s%s%s", soft, hard, *unit ? " (" : "", unit,
                      *unit ? ")" : "");
        add(details, text_trim(line + strlen("Max ")), buffer_text(&value));
    }
}

static void add_limits(struct process_details *details, pid_t tid)
{
    char text[4096] = "";
    proc_read(proc_path(tid, 0, "limits").text, text, sizeof text);
    process_details_parse_limits(details, text);
}

static void *perform(void *state, UNUSED const void *request)
{
    SHORTAGE_SCOPE(shortage);
    struct details_reader *reader = state;
    struct process_details *details = alloc_zeroed(1, sizeof *details);
    AUTO_VEC facts_list threads = {0};
    reader->files.budget_ns = 2 * READ_TIMEOUT_NS;
    thread_facts_list(&threads, reader->process.id.pid);
    thread_facts_read(&reader->files, &threads, true);

    pid_t live = 0;
    vec_each (facts, &threads)
        live = live || !thread_is_alive(facts) ? live : facts->tid;
    if (live && (threads.items[0].unreadable || process_is_present(reader->process.id))) {
        add_overview(details, reader, live);
        add_threads(details, &threads);
        add_files(details, live);
        add_limits(details, live);
    } else {
        process_fail_gone(&reader->process, &details->error);
    }
    if (shortage.error.kind)
        details->error = shortage.error;
    return details;
}

static void free_reader(void *state)
{
    reader_close(&((struct details_reader *)state)->files.reader);
    free(state);
}

struct job *process_details_start(struct loop *loop, const struct process_label *process,
                                  void (*receive)(void *owner, void *details), void *owner)
{
    static const struct job_kind kind = {perform, free_reader, process_details_free};
    struct details_reader *reader =
        NEW(struct details_reader, .process = *process,
            .files.reader = {.timeout_ns = READ_TIMEOUT_NS, .is_optional = true});
    return job_start(loop, &kind, reader, receive, owner);
}
