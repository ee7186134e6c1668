#include "libcore/instruments/sampler/sampler_set.h"

#include <unistd.h>

#include "libcore/instruments/sampler/by_perf.h"
#include "libcore/linux/perf/perf.h"
#include "libcore/linux/proc/cgroup.h"
#include "libcore/process/process_walk.h"

enum { MAX_POLLED_PROCESSES = 128, PAUSE_ROUNDS = 4 };

static bool is_sampled(const struct sampling *sampling, pid_t pid)
{
    return map_find(&sampling->sampler_by_pid, (uint64_t)pid);
}

static void add_child(struct sampling *sampling, pid_t pid)
{
    struct task_stat stat;
    struct error error;
    if (is_sampled(sampling, pid) || pid == getpid() || !proc_read_stat(pid, pid, &stat) ||
        task_is_dead(&stat))
        return;
    if (sampling->samplers.count >= MAX_POLLED_PROCESSES && !sampling->perf) {
        sampling_notify(sampling, "only 128 processes are sampled at a time");
        return;
    }
    struct process_label child = {.id = stat.id};
    memcpy(child.name, stat.name, sizeof child.name);
    if (!sampler_open(sampling, &child, false, &error) && error.kind != ERROR_GONE)
        sampling_notify(sampling, error.kind == ERROR_DENIED
                                      ? "some children may not be sampled; run with sudo"
                                      : error.text);
}

/* One that could not be sampled is tried only once, and its descendants not at all. */
static void find_children(struct sampling *sampling)
{
    AUTO_MAP struct map earlier = sampling->tried;
    AUTO_WALK struct process_walk walk = {0};
    sampling->tried = (struct map){0};
    vec_each (sampler, &sampling->samplers)
        process_walk_add(&walk, (*sampler)->process.id.pid);
    for (pid_t pid; (pid = process_walk_next(&walk));) {
        map_put(&sampling->tried, (uint64_t)pid);
        if (!map_find(&earlier, (uint64_t)pid))
            add_child(sampling, pid);
        if (!is_sampled(sampling, pid))
            process_walk_prune(&walk);
    }
}

static void end_threads(struct sampler *sampler)
{
    vec_each (thread, &sampler->threads)
        if (!(*thread)->exited)
            sampler_end_thread(sampler, *thread);
}

/* A process that only sleeps gives no record, and nor does one that moves to another cgroup. */
static void scan_processes(struct sampling *sampling)
{
    AUTO_VEC pid_list pids = {0};
    AUTO_MAP struct map members = {0};
    if (sampling->cgroup)
        cgroup_add_members(sampling->cgroup, &pids);
    else
        proc_list("/proc", &pids);
    const size_t known = sampling->samplers.count;
    vec_each (pid, &pids) {
        map_put(&members, (uint64_t)*pid);
        if (!is_sampled(sampling, *pid) && by_perf_adopt(sampling, *pid))
            by_perf_drain(sampling);
    }
    for (size_t i = 0; i < known; i++)
        if (!map_find(&members, (uint64_t)sampling->samplers.items[i]->process.id.pid))
            end_threads(sampling->samplers.items[i]);
}

/* Those that are being sampled by now announce their own children. */
static void add_forked_in_pause(struct sampling *sampling)
{
    fork_watch_drain(&sampling->forks);
    by_perf_drain(sampling);
    map_each (slot, &sampling->forks.born)
        if (process_is_present(
                (struct process_id){.pid = (pid_t)slot->key, .start_ticks = slot->value.number}))
            add_child(sampling, (pid_t)slot->key);
    if (!fork_watch_is_whole(&sampling->forks))
        sampling_notify(sampling, "a process that started and lost its parent during the pause or "
                                  "delay may be missing; --cgroup has those");
}

/* One that has gone matters only if all have. */
static bool attach_targets(struct sampling *sampling, struct error *error)
{
    vec_each (target, &sampling->targets) {
        const bool awaits_exec = target->launched && !sampling->is_paused;
        if (!is_sampled(sampling, target->process.id.pid) &&
            !sampler_open(sampling, &target->process, awaits_exec, error) &&
            error->kind != ERROR_GONE)
            return false;
    }
    vec_each (id, &sampling->previous)
        if (process_is_present(*id))
            add_child(sampling, id->pid);
    if (sampling->options.children && sampling->is_paused)
        add_forked_in_pause(sampling);
    if (sampling->options.children)
        find_children(sampling);
    return sampling->samplers.count;
}

bool sampler_set_attach(struct sampling *sampling, struct error *error)
{
    sampling->searching = (struct time_budget){.percent = 3, .burst_ns = MILLISECOND_NS};
    const bool is_attached =
        sampling->is_wide ? by_perf_attach_all(sampling, error) : attach_targets(sampling, error);
    /* Whatever has failed, for want of descriptors it must not look as if perf events were denied.
     */
    if ((sampling->method == &by_perf && !by_perf_check_descriptors(error)) || !is_attached) {
        sampler_set_detach(sampling);
        return false;
    }
    if (sampling->is_wide && !sampling->options.on_cpu)
        scan_processes(sampling);
    fork_watch_close(&sampling->forks);
    sampling->is_paused = false;
    sampling->attached_ns = clock_now_ns();
    return true;
}

static void close_samplers(struct sampling *sampling)
{
    sampling->previous.count = 0;
    vec_each (sampler, &sampling->samplers) {
        vec_push(&sampling->previous, (*sampler)->process.id);
        sampler_close(*sampler);
    }
    vec_free(&sampling->samplers);
    map_free(&sampling->sampler_by_pid);
    map_free(&sampling->tried);
    perf_close(sampling->perf);
    sampling->perf = NULL;
}

/*
 * The watch begins before the sampling ends, so that no fork falls between them. A process that we
 * have not launched is left with nothing attached.
 */
void sampler_set_pause(struct sampling *sampling)
{
    if (sampling->options.children && sampling->perf &&
        vec_any(target, &sampling->targets, target->launched)) {
        size_t rounds = 0;
        /* By index, since draining adds those that were forked meanwhile. */
        for (size_t i = 0; i < sampling->samplers.count; i++) {
            fork_watch_add(&sampling->forks, &sampling->samplers.items[i]->process);
            if (i + 1 == sampling->samplers.count && rounds++ < PAUSE_ROUNDS)
                by_perf_drain(sampling);
        }
    }
    sampling->is_paused = true;
    close_samplers(sampling);
}

void sampler_set_detach(struct sampling *sampling)
{
    close_samplers(sampling);
    fork_watch_close(&sampling->forks);
}

/* With perf events, each child announces itself. */
static void search(struct sampling *sampling)
{
    const size_t count = sampling->samplers.count;
    if (!sampling->options.children || sampling->perf || !time_budget_begin(&sampling->searching))
        return;
    if (count && !sampling->options.once)
        sampling_notify(sampling,
                        "without perf events, a child that lives for only milliseconds, or "
                        "whose parent does, may be missed");
    find_children(sampling);
    /* Taking one on is no part of searching. */
    if (sampling->samplers.count == count)
        time_budget_end(&sampling->searching);
}

static bool close_if_ended(struct sampler *sampler)
{
    struct sampling *sampling = sampler->sampling;
    if (sampler->thread_by_tid.count ||
        (!sampling->is_wide && proc_live_thread(sampler->process.id.pid)))
        return false;
    /* Where CPU time is counted, the share that gave no sample is told instead. */
    if (!sampler->was_counted && sampling->options.children && sampling->perf &&
        !sampling->options.on_cpu)
        sampling_notify(sampling, "some processes lived only between two samples, and are "
                                  "missing; try a shorter interval");
    sampler_flush(sampler, true);
    sampler_send_exit(sampler, 0);
    sampler_close(sampler);
    return true;
}

bool sampler_set_tick(struct sampling *sampling)
{
    bool has_counted = false;
    fork_watch_drain(&sampling->forks);
    search(sampling);
    sampling->tick_ns = clock_now_ns();
    /* A single look can use the samples that have come while it was attaching. */
    if (!sampling->options.once || vec_any(sampler, &sampling->samplers, (*sampler)->awaits_exec))
        by_perf_drain(sampling);
    /* By index, since a tick may drain. */
    for (size_t i = 0, count = sampling->samplers.count; i < count; i++) {
        struct sampler *sampler = sampling->samplers.items[i];
        if (sampler_tick(sampler))
            has_counted = sampler->was_counted = true;
    }
    vec_filter(sampler, &sampling->samplers, !close_if_ended(*sampler));
    return has_counted;
}

void sampler_set_flush(struct sampling *sampling, bool final)
{
    by_perf_drain(sampling);
    by_perf_follow_cpus(sampling);
    if (sampling->cgroup && sampling->perf && !sampling->options.on_cpu && !final)
        scan_processes(sampling);
    vec_each (sampler, &sampling->samplers)
        sampler_flush(*sampler, final);
    if (final)
        by_perf_report_totals(sampling);
}
