#include "libcore/instruments/sampler/fork_watch.h"

#include <errno.h>
#include <linux/perf_event.h>

#include "libcore/linux/perf/perf.h"
#include "libcore/linux/proc/procfs.h"

void fork_watch_add(struct fork_watch *watch, const struct process_label *process)
{
    static const struct counter dummy = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
    struct error error;
    if (!watch->perf)
        watch->perf = perf_new(&(struct perf_request){.counter = &dummy,
                                                      .period = 1,
                                                      .with_children = true,
                                                      .lacks_stacks = true,
                                                      .is_for_tasks = true});
    if (!perf_attach(watch->perf, process, &error) && error.kind != ERROR_GONE)
        watch->is_partial = true;
    errno = 0;
}

/*
 * An exit is no reason to forget a process: the kernel also reports one when the first thread ends
 * before the others, and when a setuid program takes our event off.
 */
static void take_record(void *context, const struct perf_record *record)
{
    struct fork_watch *watch = context;
    struct task_stat stat;
    const bool is_fork = record->kind == PERF_STARTED && record->pid == record->tid;
    watch->is_partial |= record->kind == PERF_DROPPED;
    if (!is_fork && !(record->kind == PERF_EXITED && map_find(&watch->born, (uint64_t)record->pid)))
        return;
    if (!proc_live_thread(record->pid))
        map_remove(&watch->born, (uint64_t)record->pid);
    else if (is_fork && proc_read_stat(record->pid, record->pid, &stat))
        map_put(&watch->born, (uint64_t)record->pid)->number = stat.id.start_ticks;
}

void fork_watch_drain(struct fork_watch *watch)
{
    if (watch->perf)
        perf_drain(watch->perf, take_record, watch);
}

bool fork_watch_is_whole(const struct fork_watch *watch)
{
    return watch->perf && !watch->is_partial && !perf_read_totals(watch->perf).lost;
}

void fork_watch_close(struct fork_watch *watch)
{
    perf_close(watch->perf);
    map_free(&watch->born);
    *watch = (struct fork_watch){0};
}
