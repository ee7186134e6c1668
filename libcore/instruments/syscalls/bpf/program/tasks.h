#pragma once

/* Which tasks are traced. The answer is kept in each one's own storage, and goes when it does. */

#include "libcore/instruments/syscalls/bpf/wire.h"
#include "libcore/linux/bpf/program/pids.h"

enum { PF_KTHREAD = 0x00200000 };

/* It has to stay volatile, or the compiler takes the zeros that the loader replaces. */
const volatile struct wire_settings settings;
struct wire_counters counters;

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct wire_task);
} tasks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} cgroups SEC(".maps");

static __always_inline void count_lost(void)
{
    __sync_fetch_and_add(&counters.lost_calls, 1);
}

static __always_inline struct wire_task *state_of(struct task_struct *task)
{
    return bpf_task_storage_get(&tasks, task, NULL, 0);
}

static __always_inline struct wire_task *make_state(struct task_struct *task)
{
    struct wire_task *state =
        bpf_task_storage_get(&tasks, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!state)
        count_lost();
    return state;
}

/* An id as the loader's shell sees it, or 0 if it does not. */
static __always_inline __u32 visible_id(const struct pid *pid)
{
    return pid_in_namespace(pid, settings.pid_namespace);
}

static __always_inline void read_usage(const struct task_struct *task, __u64 *usage)
{
    usage[WIRE_VOLUNTARY] = task->nvcsw;
    usage[WIRE_PREEMPTIONS] = task->nivcsw;
    usage[WIRE_MINOR_FAULTS] = task->min_flt;
    usage[WIRE_MAJOR_FAULTS] = task->maj_flt;
    usage[WIRE_USER_TICKS] = task->utime;
    usage[WIRE_SYSTEM_TICKS] = task->stime;
    usage[WIRE_CPU_NS] = task->se.sum_exec_runtime;
    usage[WIRE_CLOCK_NS] = bpf_ktime_get_ns();
}

static __always_inline void introduce(const struct task_struct *task, struct wire_task *state)
{
    state->pid = visible_id(BPF_CORE_READ(task, group_leader, thread_pid));
    state->tid = visible_id(BPF_CORE_READ(task, thread_pid));
    read_usage(task, state->usage);
    state->introduced = true;
}

struct matching {
    __u64 name[2];
    __u32 excludes;
    bool found;
};

static long try_pattern(__u64 index, struct matching *matching)
{
    const volatile struct wire_pattern *pattern = &settings.patterns[index % WIRE_PATTERNS];
    __u64 low = matching->name[0], high = matching->name[1];
    if (pattern->excludes != matching->excludes)
        return 0;
    for (int shift = 0; shift < WIRE_NAME_SIZE; shift++) {
        if ((low & pattern->mask[0]) == pattern->bytes[0] &&
            (high & pattern->mask[1]) == pattern->bytes[1]) {
            matching->found = true;
            return 1;
        }
        if (!pattern->partial)
            break;
        low = low >> 8 | high << 56;
        high >>= 8;
    }
    return 0;
}

/* The kernel may leave the end of a longer name behind a short one, so it is copied as a text. */
static __always_inline bool name_matches(const char *name, bool excludes)
{
    struct matching matching = {.excludes = excludes};
    bpf_probe_read_kernel_str(matching.name, sizeof matching.name, name);
    bpf_loop(settings.pattern_count, try_pattern, &matching, 0);
    return matching.found;
}

static __always_inline bool name_is_excluded(const struct task_struct *task,
                                             struct wire_task *state)
{
    __u64 name[2];
    __builtin_memcpy(name, task->group_leader->comm, sizeof name);
    if (name[0] != state->judged_name[0] || name[1] != state->judged_name[1]) {
        __builtin_memcpy(state->judged_name, name, sizeof name);
        state->name_excluded = name_matches((const char *)name, true);
    }
    return state->name_excluded;
}

/* A task's state, which is made if it should have one. Old threads get theirs from the main one. */
static __always_inline struct wire_task *find_state(struct task_struct *task, bool is_in_scope)
{
    struct wire_task *state = state_of(task);
    if (!state) {
        const struct wire_task *leader = state_of(task->group_leader);
        const struct wire_role role = leader ? leader->role : (struct wire_role){0};
        if ((!is_in_scope && !role.followed) || !(state = make_state(task)))
            return NULL;
        state->role = role;
    }
    if (!state->introduced)
        introduce(task, state);
    return state;
}

static __always_inline bool is_shown(const struct task_struct *task, struct wire_task *state)
{
    return state && state->tid && !state->role.muted && !state->role.ours &&
           !state->outside_cgroup && !(settings.excludes_names && name_is_excluded(task, state));
}

/* The state of the task that is running, if it is traced. */
static __always_inline struct wire_task *traced_state(struct task_struct *task)
{
    const bool is_inside =
        settings.scope != WIRE_CGROUP || bpf_current_task_under_cgroup(&cgroups, 0) == 1;
    struct wire_task *state = find_state(task, settings.scope != WIRE_FOLLOWED && is_inside);
    if (state && settings.scope == WIRE_CGROUP)
        state->outside_cgroup = !is_inside;
    return is_shown(task, state) ? state : NULL;
}
