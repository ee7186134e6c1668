#include "libcore/process/lookup.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/base/worker.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/scope.h"

enum { MAX_MATCHES = 1024, MAX_LISTED = 8 };
#define SEARCH_TIMEOUT_NS (10 * SECOND_NS)

void process_labels_free(struct process_labels *labels)
{
    vec_free(&labels->items);
}

enum match_quality { MATCH_NONE, MATCH_PARTIAL, MATCH_EXACT };

struct search {
    char name[NAME_MAX + 1];
    enum match_quality best;
    size_t count; /* of the best; it may be more than are kept */
    struct process_label matches[MAX_MATCHES];
};

/* The kernel keeps 15 bytes of a name, and a program may rename itself, so its file counts too. */
static enum match_quality match_quality_of(const struct task_stat *stat, const char *wanted)
{
    char program[PATH_MAX];
    if (strcmp(stat->name, wanted) == 0)
        return MATCH_EXACT;
    proc_read_link(proc_path(stat->id.pid, 0, "exe").text, program, sizeof program);
    if (strcmp(text_base_name(program), wanted) == 0)
        return MATCH_EXACT;
    const bool starts_it =
        strlen(stat->name) == KERNEL_NAME_LENGTH && text_after(wanted, stat->name);
    return starts_it || strstr(stat->name, wanted) || strstr(text_base_name(program), wanted)
               ? MATCH_PARTIAL
               : MATCH_NONE;
}

static void search_by_name(void *data)
{
    struct search *search = data;
    AUTO_VEC pid_list pids = {0};
    proc_list("/proc", &pids);
    vec_each (pid, &pids) {
        struct task_stat stat;
        if (*pid == getpid() || !proc_read_stat(*pid, *pid, &stat) || stat.is_kernel_thread ||
            (task_is_dead(&stat) && stat.threads <= 1))
            continue;
        const enum match_quality quality = match_quality_of(&stat, search->name);
        if (quality == MATCH_NONE || quality < search->best)
            continue;
        search->count = quality > search->best ? 1 : search->count + 1;
        search->best = quality;
        if (search->count <= MAX_MATCHES) {
            struct process_label *match = &search->matches[search->count - 1];
            match->id = stat.id;
            text_copy(match->name, sizeof match->name, stat.name);
        }
    }
}

static bool fail_ambiguous(const struct search *search, struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < MIN(search->count, MAX_LISTED); i++)
        buffer_printf(&list, "%s%d (%s)", i ? ", " : "", search->matches[i].id.pid,
                      search->matches[i].name);
    return fail(error, ERROR_AMBIGUOUS, "'%s' matches %zu processes: %s%s; give a pid",
                search->name, search->count, buffer_text(&list),
                search->count > MAX_LISTED ? " and more" : "");
}

static bool find_by_name(struct process_labels *found, const char *name, bool several,
                         struct error *error)
{
    AUTO_FREE struct search *search = alloc_zeroed(1, sizeof *search);
    text_copy(search->name, sizeof search->name, name);
    if (!worker_call(search_by_name, search, sizeof *search, SEARCH_TIMEOUT_NS))
        return fail(error, ERROR_BLOCKED, "/proc does not answer a search by name; give a pid");
    if (search->count > (several ? MAX_MATCHES : 1))
        return fail_ambiguous(search, error);
    found->are_partial = search->best == MATCH_PARTIAL;
    for (size_t i = 0; i < search->count; i++)
        vec_push(&found->items, search->matches[i]);
    return search->count ||
           fail(error, ERROR_GONE, "no process is called '%s'; ptop lists those that run", name);
}

static bool find_by_pid(struct process_labels *found, pid_t pid, struct error *error)
{
    struct task_stat stat;
    if (!proc_is_ours())
        return fail(error, ERROR_FAILED,
                    "/proc is missing or belongs to another PID namespace; mount one for this");
    if (!proc_read_status(pid, 0, &stat)) {
        if (kill(pid, 0) < 0 && errno == EPERM)
            return fail(error, ERROR_DENIED, "process %d is hidden from you; run with sudo", pid);
        return fail(error, ERROR_GONE, "no process has pid %d; ptop lists those that run", pid);
    }
    if (stat.id.pid != pid)
        return fail(error, ERROR_FAILED, "%d is a thread; give its process, %d", pid, stat.id.pid);
    struct process_label *label = vec_push(&found->items, (struct process_label){.id.pid = pid});
    text_copy(label->name, sizeof label->name, stat.name);
    return true;
}

bool target_is_name(const char *pid_or_name)
{
    return pid_or_name[strspn(pid_or_name, "0123456789")];
}

bool processes_find(struct process_labels *found, const char *pid_or_name, bool several,
                    struct error *error)
{
    int64_t pid;
    if (target_is_name(pid_or_name))
        return find_by_name(found, pid_or_name, several, error);
    if (!parse_integer(pid_or_name, 1, INT32_MAX, &pid))
        return fail(error, ERROR_USAGE, "'%s' is not a pid; give a pid or a process's name",
                    pid_or_name);
    return find_by_pid(found, (pid_t)pid, error);
}
