#pragma once

/* The settings, maps' keys and constants that the BPF program shares with its loader. */

#include "libcore/instruments/probe/model/hit.h"
#include "libcore/session/probe_options.h"

enum {
    PROBE_CALL_NUMBERS = 2 * 512,
    PROBE_PIDS = 1 << 22,
    HIT_KERNEL_FRAMES = 64,
    HIT_REGISTERS = 34
};
enum { HIT_STACK_PIECE = 4096, HIT_STACK_PIECES = 8 };

/*
 * More bits of a hit's `missing`. A call's entry whose text is not in memory yet comes without it,
 * and again at the return. The first counts only if the second never comes.
 */
enum { HIT_IS_PROVISIONAL = 1 << 29, HIT_IS_RESENT = 1 << 30 };
_Static_assert(HIT_IS_PROVISIONAL >> (MISSING_FIRST_TEXT + MAX_HIT_TEXTS), "the bits are free");

/* Offsets in the kernel's structures, and words of its pt_regs as in a fetch. */
struct kernel_layout {
    __u32 group_leader, thread_pid, comm, flags, self_exec_id, signal,
        perf_event_ctxp; /* in a task */
    __u32 sas_ss_sp, sas_ss_size;
    __u32 live, signal_flags, group_exec_task; /* in its signal_struct */
    __u32 thread_info, compat_word, compat_mask;
    __u32 level, numbers, namespace, inode; /* on the way from a pid to its namespaces' inodes */
    __u32 sp, ip, goroutine, call_number, register_count;
};

struct probe_settings {
    struct hit_shape shape;
    struct kernel_layout layout;
    struct probe_options options;
    __u64 namespace_device;
    __u32 pid_namespace;
    __s32 launched; /* whose hits count only after its exec; or -1 */
    __u32 first_own_site, timer_site;
    __u8 is_everything, is_first_namespace, with_frames, needs_own_perf_events,
        attaches_targets_only;
    /* By a site's `number`, its index plus 1. */
    __u16 entry_sites[PROBE_CALL_NUMBERS], return_sites[PROBE_CALL_NUMBERS];
    __u8 executes[PROBE_CALL_NUMBERS];
};

struct probe_globals {
    __u32 is_on, lost, has_forked, has_executed, is_full_of_aggregates;
    /* A bit for each process, by our pid for it: a target's; or, where all are probed, our own. */
    __u64 marked[PROBE_PIDS / 64];
};

/* What makes the kernel drop a process's probes. */
enum detachment_cause { BY_PRIVILEGED_EXEC, BY_LATER_THREADS_EXEC, BY_THREAD_EXIT };

/* A key of the map `detachments`, which the helper empties. */
struct detachment {
    __s32 pid;
    __u32 cause;
};

/* Each thread has aggregates of its own, so that no two programs write to one. */
struct aggregate_key {
    __u16 site, bin;
    __u32 task;
    __s32 pid, tid;
    __u64 values[AGGREGATE_KEYS];
    char process[HIT_NAME_SIZE];
};

enum { MAX_AGGREGATES = 4096 };
#define AGGREGATE_KEY_SIZE(has_name)                                                               \
    (sizeof(struct aggregate_key) - ((has_name) ? 0 : HIT_NAME_SIZE))

/* In place of a hit's time, it marks a struct copy_piece for the next hit of the task in its key.
 */
#define HIT_COPY_TAG (~0ULL)

/* It follows a hit that has one. */
struct hit_stack {
    __u32 kernel_bytes, size;
    __u64 has_heap_copies;
    __u64 address; /* 0 if the thread has no user side */
    __u64 kernel[HIT_KERNEL_FRAMES], registers[HIT_REGISTERS];
    char bytes[HIT_STACK_PIECES * HIT_STACK_PIECE];
};
