/* Which processes there are, and which of them have run. */

#include <unistd.h>

#include "libcore/instruments/tasks/scanner_state.h"
#include "libcore/linux/proc/procfs.h"

enum { MAX_TRIED_PIDS = 4096 };

/* Among the first `count`, which are in order. */
static struct scanned *find_among(const struct scanner *scanner, size_t count, pid_t pid)
{
    _Static_assert(offsetof(struct scanned, id.pid) == 0, "it is compared as a pid");
    return count ? bsearch(&pid, scanner->processes.items, count, sizeof(struct scanned),
                           proc_compare_pids)
                 : NULL;
}

struct scanned *pid_scan_find(const struct scanner *scanner, pid_t pid)
{
    return find_among(scanner, scanner->processes.count, pid);
}

static void add_process(struct scanner *scanner, pid_t pid)
{
    vec_push(&scanner->processes, (struct scanned){.id.pid = pid, .cpu_ns = -1, .due = ALL_FIELDS});
}

/* New pids are higher than the `known` others until the numbers wrap. */
static void restore_order(struct scanner *scanner, size_t known)
{
    const struct scanned *processes = scanner->processes.items;
    if (known && known < scanner->processes.count &&
        processes[known].id.pid < processes[known - 1].id.pid)
        vec_sort(&scanner->processes, proc_compare_pids);
}

/* One that is no longer listed stays for now, marked, so that its end is announced. */
static void merge_listing(struct scanner *scanner, const pid_list *pids)
{
    const size_t known = scanner->processes.count;
    size_t next = 0;
    vec_each (pid, pids) {
        struct scanned *processes = scanner->processes.items;
        for (; next < known && processes[next].id.pid < *pid; next++)
            processes[next].gone = true;
        if (next < known && processes[next].id.pid == *pid)
            next++;
        else
            add_process(scanner, *pid);
    }
    for (; next < known; next++)
        scanner->processes.items[next].gone = true;
    restore_order(scanner, known);
}

static bool list_all(struct scanner *scanner)
{
    AUTO_VEC pid_list pids = {0};
    if (!proc_list("/proc", &pids))
        return false;
    vec_sort(&pids, proc_compare_pids);
    merge_listing(scanner, &pids);
    scanner->pid_scan.listed_ns = scanner->now_ns;
    scanner->partial = access("/proc/1/stat", R_OK) < 0 ? PARTIAL_HIDDEN : 0;
    return true;
}

/*
 * Pids are given out in order, so the newcomers are among those since the last refresh, and only a
 * process has a process's clock. That holds if the forks are just as many as the pids given out:
 * otherwise the numbers have wrapped or been chosen, or another namespace has forked. The pids of
 * the refresh before are tried again, for a fork that had its pid then but was not done.
 */
static bool try_new_pids(struct scanner *scanner, uint64_t forks, pid_t last_pid)
{
    const struct pid_scan *pid_scan = &scanner->pid_scan;
    const size_t known = scanner->processes.count;
    const pid_t first = MIN(pid_scan->earlier_pid ?: pid_scan->last_pid, pid_scan->last_pid);
    if (!pid_scan->last_pid || last_pid < pid_scan->last_pid ||
        pid_scan->earlier_pid > pid_scan->last_pid || last_pid - first > MAX_TRIED_PIDS)
        return false;
    uint64_t given_out = 0;
    for (pid_t pid = pid_scan->last_pid + 1; pid <= last_pid; pid++)
        given_out += !find_among(scanner, known, pid);
    if (forks - pid_scan->forks != given_out)
        return false;
    for (pid_t pid = first + 1; pid <= last_pid; pid++)
        if (!find_among(scanner, known, pid) && proc_cpu_ns(pid) >= 0)
            add_process(scanner, pid);
    restore_order(scanner, known);
    return true;
}

void pid_scan_update(struct scanner *scanner, uint64_t forks)
{
    struct pid_scan *pid_scan = &scanner->pid_scan;
    const pid_t last_pid = proc_last_pid();
    const bool may_skip_listing =
        forks && scanner->has_clocks && !scanner->rereads &&
        scanner->now_ns + scanner->request->interval_ns - pid_scan->listed_ns < MAX_LAG_NS;
    if (!(may_skip_listing && try_new_pids(scanner, forks, last_pid)) && !list_all(scanner)) {
        scanner->unread |= PARTIAL_UNREAD;
        return;
    }
    pid_scan->forks = forks;
    pid_scan->earlier_pid = pid_scan->last_pid;
    pid_scan->last_pid = last_pid;
}

/* In one tight pass, so that every process's interval is all but the machine's. */
void pid_scan_read_clocks(struct scanner *scanner)
{
    vec_each (process, &scanner->processes) {
        const int64_t cpu_ns = scanner->has_clocks ? proc_cpu_ns(process->id.pid) : -1;
        process->ran = scanner->rereads || cpu_ns < 0 || cpu_ns != process->cpu_ns;
        process->cpu_ns = cpu_ns;
    }
}
