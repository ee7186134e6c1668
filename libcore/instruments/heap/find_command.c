#include "libcore/instruments/heap/find_command.h"

#include <limits.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/base/worker.h"
#include "libcore/instruments/heap/alloc_log_reader.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/process_walk.h"
#include "libcore/process/target.h"

/* How long a new process may take to come to its exec, and its library to start. */
#define START_TIMEOUT_NS SECOND_NS
#define SEARCH_TIMEOUT_NS (5 * SECOND_NS)

enum { POLL_US = 5000, MOST_SEARCHED = 16 };

struct search {
    struct process_label process;
    struct launched_command command;
    struct error error;
};

static bool is_new(const struct task_stat *stat)
{
    const int64_t tick_ns = SECOND_NS / sysconf(_SC_CLK_TCK);
    return clock_read_ns(CLOCK_BOOTTIME) - (int64_t)stat->id.start_ticks * tick_ns <
           START_TIMEOUT_NS;
}

static bool runs_program_of_parent(const struct task_stat *stat)
{
    char own[PATH_MAX], parents[PATH_MAX];
    return proc_read_link(proc_path(stat->id.pid, 0, "exe").text, own, sizeof own) &&
           proc_read_link(proc_path(stat->ppid, 0, "exe").text, parents, sizeof parents) &&
           strcmp(own, parents) == 0;
}

/*
 * Right after `mallocdebug ... &` the process may still be a copy of the shell. An exec changes the
 * program before the name, so the name is read again.
 */
static bool is_launcher(pid_t pid, int64_t deadline_ns)
{
    struct task_stat stat;
    while (proc_read_stat(pid, pid, &stat) && is_new(&stat) && runs_program_of_parent(&stat) &&
           clock_now_ns() < deadline_ns)
        usleep(POLL_US);
    char program[PATH_MAX] = "";
    proc_read_link(proc_path(pid, 0, "exe").text, program, sizeof program);
    return strcmp(text_base_name(program), LAUNCHER_NAME) == 0 ||
           (proc_read_stat(pid, pid, &stat) && strcmp(stat.name, LAUNCHER_NAME) == 0);
}

static bool keeps_alloc_log(struct process_id id)
{
    struct alloc_log_reader *reader = alloc_log_reader_new(&(struct process_label){.id = id});
    const bool is_found = alloc_log_reader_open(reader, &(struct error){0});
    alloc_log_reader_free(reader);
    return is_found;
}

/* The nearest descendant with a log, since gdb may stand between, or else the first child. */
static struct process_id find_command(pid_t launcher)
{
    struct process_id found = {0}, unlogged = {0};
    struct task_stat stat;
    AUTO_WALK struct process_walk walk = {0};
    process_walk_add(&walk, launcher);
    process_walk_next(&walk);
    for (pid_t i = 0, pid; !found.pid && i < MOST_SEARCHED && (pid = process_walk_next(&walk));
         i++) {
        if (!proc_read_stat(pid, pid, &stat))
            continue;
        if (keeps_alloc_log(stat.id))
            found = stat.id;
        else if (!i && !is_new(&stat) && strcmp(stat.name, LAUNCHER_NAME) != 0)
            unlogged = stat.id;
    }
    return found.pid ? found : unlogged;
}

static void count_children(struct launched_command *command)
{
    AUTO_VEC pid_list children = {0};
    proc_add_children(command->id.pid, &children);
    if ((command->child_count = children.count)) {
        command->first_child.id.pid = children.items[0];
        proc_read_name(children.items[0], 0, command->first_child.name);
    }
}

static void perform(void *data)
{
    struct search *search = data;
    const struct process_id id = search->process.id;
    const int64_t deadline_ns = clock_now_ns() + SEARCH_TIMEOUT_NS;
    if (!is_launcher(id.pid, deadline_ns))
        return;
    while (!(search->command.id = find_command(id.pid)).pid) {
        if (!process_is_present(id) || !proc_live_thread(id.pid)) {
            process_fail_gone(&search->process, &search->error);
            return;
        }
        if (clock_now_ns() > deadline_ns) {
            error_set(&search->error, ERROR_FAILED,
                      "process %d is mallocdebug, and its command cannot be found; give the "
                      "command's pid or name",
                      id.pid);
            return;
        }
        usleep(POLL_US);
    }
    count_children(&search->command);
}

bool launcher_find_command(const struct process_label *process, struct launched_command *command,
                           struct error *error)
{
    struct search search = {.process = *process};
    if (!worker_call(perform, &search, sizeof search, 2 * SEARCH_TIMEOUT_NS))
        return fail(error, ERROR_BLOCKED, "/proc does not answer for process %d; try ptop --why",
                    process->id.pid);
    *command = search.command;
    if (search.error.kind)
        *error = search.error;
    return !search.error.kind;
}
