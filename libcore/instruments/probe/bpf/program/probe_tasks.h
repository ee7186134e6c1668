#pragma once

/* Which tasks are probed, what their ids are, and how long they have waited. */

#include "libcore/instruments/probe/bpf/probe_wire.h"
#include "libcore/linux/bpf/program/kernel.h"

enum { MAX_NAMESPACE_LEVELS = 33, PF_KTHREAD = 0x00200000, UPID_SIZE = 16 };
enum { SIGNAL_GROUP_EXIT = 4, MAX_DETACHMENTS = 1024 };

/* It has to stay volatile, or the compiler takes the zeros that the loader replaces. */
const volatile struct probe_settings settings;
struct probe_globals globals;

struct waiting {
    __u64 since_ns, total_ns;
};

/* By the task's address. Only differences count, so it does not matter whose that was before. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, __u64);
    __type(value, struct waiting);
} waits SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_DETACHMENTS);
    __type(key, struct detachment);
    __type(value, __u32);
} detachments SEC(".maps");

/* In the loader's PID namespace, or 0. */
struct ids {
    __s32 tid, pid;
};

static __always_inline const void *current_task(void)
{
    return as_pointer(bpf_get_current_task());
}

static __always_inline __u64 word_at(const void *address, __u64 offset)
{
    __u64 word = 0;
    bpf_probe_read_kernel(&word, sizeof word, address + offset);
    return word;
}

static __always_inline const void *leader_of(const void *task)
{
    return as_pointer(word_at(task, settings.layout.group_leader));
}

/* Each level has a number and then a namespace. */
static __noinline __s32 visible_id(const void *task)
{
    const void *pid = as_pointer(word_at(task, settings.layout.thread_pid));
    const __u32 deepest = word_at(pid, settings.layout.level);
    for (__u64 level = 0; level < MAX_NAMESPACE_LEVELS && level <= deepest; level++) {
        const void *number = pid + settings.layout.numbers + level * UPID_SIZE;
        const void *namespace = as_pointer(word_at(number, sizeof(__u64)));
        if ((__u32)word_at(namespace, settings.layout.namespace + settings.layout.inode) ==
            settings.pid_namespace)
            return (__s32)word_at(number, 0);
    }
    return 0;
}

static __always_inline struct ids current_ids(void)
{
    struct ids ids;
    if (settings.is_first_namespace) {
        const __u64 both = bpf_get_current_pid_tgid();
        return (struct ids){.tid = (__s32)both, .pid = (__s32)(both >> 32)};
    }
    if (bpf_get_ns_current_pid_tgid(settings.namespace_device, settings.pid_namespace, (void *)&ids,
                                    sizeof ids) == 0)
        return ids;
    return (struct ids){.tid = visible_id(current_task()),
                        .pid = visible_id(leader_of(current_task()))};
}

static __always_inline __u64 *marks_of(__s32 pid)
{
    return &globals.marked[BOUNDED((__u32)pid / 64, PROBE_PIDS / 64 - 1)];
}

static __always_inline bool is_marked(__s32 pid)
{
    return *marks_of(pid) >> (pid & 63) & 1;
}

static __always_inline bool is_probed(__s32 pid)
{
    return globals.is_on && is_marked(pid) != settings.is_everything &&
           (pid != settings.launched || globals.has_executed);
}

static __always_inline bool is_compat(void)
{
    const void *task = bpf_get_current_task_btf();
    return *(const __u32 *)(task + settings.layout.thread_info + settings.layout.compat_word) &
           settings.layout.compat_mask;
}

/* A pid's mark is settled whenever a process gets it, so none has to be taken back. */
SEC("raw_tp/sched_process_fork")
int on_fork(const void **context)
{
    const void *child = context[1];
    const __s32 pid = leader_of(child) == child ? visible_id(child) : 0;
    const bool is_wanted = pid && is_marked(current_ids().pid);
    if (pid && is_wanted != is_marked(pid))
        __sync_fetch_and_add(marks_of(pid), is_wanted ? 1ULL << (pid & 63) : -(1ULL << (pid & 63)));
    if (is_wanted && !settings.is_everything)
        globals.has_forked = true;
    return 0;
}

static __always_inline void note_detachment(__s32 pid, enum detachment_cause cause)
{
    bpf_map_update_elem(&detachments, &(struct detachment){pid, cause}, &(__u32){0}, BPF_NOEXIST);
}

/* Before Linux 6.2 the member is two pointers. Since then it is one, and a free mutex follows. */
static __always_inline bool has_perf_events(const void *task)
{
    return word_at(task, settings.layout.perf_event_ctxp) ||
           word_at(task, settings.layout.perf_event_ctxp + sizeof(void *));
}

/* Arguments: the task, and its former id. */
SEC("raw_tp/sched_process_exec")
int on_exec(const __u64 *context)
{
    const __s32 pid = current_ids().pid;
    if (pid == settings.launched)
        globals.has_executed = true;
    if (!is_probed(pid))
        return 0;
    if (settings.attaches_targets_only && (__u32)context[1] != (__u32)bpf_get_current_pid_tgid())
        note_detachment(pid, BY_LATER_THREADS_EXEC);
    if (settings.needs_own_perf_events && !has_perf_events(current_task()))
        note_detachment(pid, BY_PRIVILEGED_EXEC);
    return 0;
}

/* Notes a main thread that exits while other threads go on, outside a group exit or an exec. */
SEC("raw_tp/sched_process_exit")
int on_thread_exit(void *context __attribute__((unused)))
{
    const struct ids ids = current_ids();
    if (ids.tid != ids.pid || !is_probed(ids.pid))
        return 0;
    const void *signal = as_pointer(word_at(current_task(), settings.layout.signal));
    if ((__u32)word_at(signal, settings.layout.live) &&
        !(word_at(signal, settings.layout.signal_flags) & SIGNAL_GROUP_EXIT) &&
        !word_at(signal, settings.layout.group_exec_task))
        note_detachment(ids.pid, BY_THREAD_EXIT);
    return 0;
}

/* Some kernels leave out a switch, but a thread that is here is running. */
static __always_inline __u64 end_wait(struct waiting *waiting, __u64 now_ns)
{
    waiting->total_ns += waiting->since_ns ? now_ns - waiting->since_ns : 0;
    waiting->since_ns = 0;
    return waiting->total_ns;
}

static __always_inline __u64 wait_so_far(__u64 now_ns)
{
    const __u64 task = bpf_get_current_task();
    struct waiting *waiting = bpf_map_lookup_elem(&waits, &task);
    if (!waiting)
        bpf_map_update_elem(&waits, &task, &(struct waiting){0}, BPF_NOEXIST);
    return waiting ? end_wait(waiting, now_ns) : 0;
}

SEC("raw_tp/sched_switch")
int on_switch(const __u64 *context)
{
    struct waiting *going = bpf_map_lookup_elem(&waits, &(__u64){context[1]});
    if (going) {
        const __u64 now_ns = bpf_ktime_get_ns();
        end_wait(going, now_ns);
        going->since_ns = now_ns;
    }
    struct waiting *coming = bpf_map_lookup_elem(&waits, &(__u64){context[2]});
    if (coming)
        end_wait(coming, bpf_ktime_get_ns());
    return 0;
}
