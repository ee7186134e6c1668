// SPDX-License-Identifier: MIT OR GPL-2.0-only

/* Runs a thread's copy plan at each of its perf samples. See perf_copier.h. */

#include "libcore/linux/bpf/program/heap_copy.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} outputs SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} debts SEC(".maps");

static __always_inline bool send_copy_piece(void *context, struct copy_machine *machine, __u64 size)
{
    machine->marker = COPY_PERF_MARKER;
    return !bpf_perf_event_output(context, &outputs, BPF_F_CURRENT_CPU, &machine->marker,
                                  sizeof machine->marker + size);
}

/* Its result says whether to write the sample. The ring has counted a lost piece in its place. */
SEC("perf_event")
int on_sample(void *context)
{
    __u64 *debt_ns = bpf_map_lookup_elem(&debts, &(__u32){0});
    if (!debt_ns || !copy_budget_begin(debt_ns))
        return 1;
    const __u64 began_ns = bpf_ktime_get_ns();
    const enum copy_outcome outcome = send_heap_copies(context, 0, 0);
    copy_budget_end(debt_ns, bpf_ktime_get_ns() - began_ns);
    return outcome != COPY_LOST;
}

/* Here the result holds for all of perf's users of the tracepoint. */
SEC("tracepoint")
int on_tracepoint(void *context)
{
    send_heap_copies(context, 0, 0);
    return 1;
}
