#pragma once

/* Counts and times calls in the kernel, for scusage. */

#include "libcore/instruments/syscalls/bpf/program/tasks.h"

enum { MAX_ERRNO = 4095, MAX_RACES = 8 };

/* The loader sizes it. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, struct wire_totals_key);
    __type(value, struct wire_totals);
} totals SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct wire_totals);
} zero_totals SEC(".maps");

static __always_inline struct wire_totals *totals_of(const struct wire_task *state)
{
    const struct wire_totals_key key = {state->number, state->compat,
                                        bpf_get_smp_processor_id() % settings.shards};
    struct wire_totals *found = bpf_map_lookup_elem(&totals, &key);
    if (found)
        return found;
    const struct wire_totals *zero = bpf_map_lookup_elem(&zero_totals, &(__u32){0});
    if (zero)
        bpf_map_update_elem(&totals, &key, zero, BPF_NOEXIST);
    return bpf_map_lookup_elem(&totals, &key);
}

static __always_inline bool add_to_totals(const struct wire_task *state, __s64 result,
                                          __u64 elapsed_ns)
{
    struct wire_totals *sum = totals_of(state);
    if (!sum)
        return false;
    __sync_fetch_and_add(&sum->count, 1);
    if (result < 0 && result >= -MAX_ERRNO)
        __sync_fetch_and_add(&sum->failures[BOUNDED(errno_slot(-result), ERRNO_SLOTS - 1)], 1);
    if (elapsed_ns == WIRE_UNTIMED)
        return true;

    const __u64 bucket = BOUNDED(histogram_bucket(elapsed_ns), HISTOGRAM_BUCKETS - 1);
    __sync_fetch_and_add(&sum->buckets[bucket], 1);
    const __u64 wait_ns = state->wait_ns < elapsed_ns ? state->wait_ns : elapsed_ns;
    __sync_fetch_and_add(&sum->cpu_ns, elapsed_ns - wait_ns);
    if (wait_ns)
        __sync_fetch_and_add(&sum->wait_ns, wait_ns);
    for (int i = 0; i < MAX_RACES; i++) {
        const __u64 longest = sum->max_ns;
        if (longest >= elapsed_ns ||
            __sync_val_compare_and_swap(&sum->max_ns, longest, elapsed_ns) == longest)
            break;
    }
    return true;
}

/* Parts a call's time on the CPU from its time off it. Arguments: preempted, previous, next. */
SEC("tp_btf/sched_switch")
int on_switch(struct task_struct **context)
{
    struct wire_task *leaving = state_of(context[1]);
    if (leaving && leaving->entered_ns)
        leaving->left_cpu_ns = bpf_ktime_get_ns();
    struct wire_task *arriving = state_of(context[2]);
    if (!arriving)
        return 0;
    const __u64 now_ns = bpf_ktime_get_ns();
    arriving->cpu_clock_lag_ns = now_ns - context[2]->se.sum_exec_runtime;
    if (arriving->left_cpu_ns)
        arriving->wait_ns += now_ns - arriving->left_cpu_ns;
    arriving->left_cpu_ns = 0;
    return 0;
}
