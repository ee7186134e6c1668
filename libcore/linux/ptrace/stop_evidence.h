#pragma once

/*
 * Evidence on whether a thread may be stopped, from its counters in /proc.
 *
 * /proc calls a thread running whether it is in user code, deep in a transfer, or only woken for a
 * moment inside a long epoll_wait. A stop in a call that has just begun can be repaired. In an old
 * wait it cannot, since nothing says how much of the timeout is left. So we look for signs that the
 * thread has lately been outside any wait, and that its CPU time goes to user code.
 */

#include "libcore/linux/proc/procfs.h"

struct thread_counters {
    int64_t time_ns; /* 0 if they have not been read */
    bool is_runnable;
    uint64_t sleeps, preemptions; /* its context switches, voluntary and not */
    struct task_schedule schedule;
    uint64_t io_calls; /* reads and writes that have returned */
    uint64_t user_ticks, system_ticks;
};

enum cpu_use {
    CPU_USE_UNKNOWN, /* it has not run for a clock tick yet */
    CPU_USE_USER,    /* some of its last few ticks were in user code */
    CPU_USE_KERNEL,
};

/* Zero is a thread of which nothing is known. */
struct stop_evidence {
    struct thread_counters baseline;
    int64_t outside_wait_ns; /* any wait that it is in has begun since then */
    bool has_stayed_awake;   /* from then up to the baseline */
    uint64_t user_ticks, system_ticks, kernel_run_ticks; /* the last: since a tick in user code */
    int64_t ticks_read_ns;
    enum cpu_use cpu_use;
    int64_t without_calls_ns; /* since then there has been no sign of a system call */
    bool is_compat;
};

/* Takes in newer counters. */
void stop_evidence_add(struct stop_evidence *evidence, const struct thread_counters *now);
/* Reads them and does so. False if the thread has gone. */
bool stop_evidence_update(struct stop_evidence *evidence, pid_t pid, pid_t tid);
/* Keeps only `cpu_use` up to date, which takes one file in each clock tick. */
void stop_evidence_update_cpu_use(struct stop_evidence *evidence, pid_t pid, pid_t tid);
/* A stop of ours has found it outside any call. */
void stop_evidence_note_stop(struct stop_evidence *evidence, int64_t time_ns);

/* Whether a wait that it is in has only just begun, so that its timeout may begin again. */
bool stop_evidence_is_outside_old_wait(const struct stop_evidence *evidence, int64_t now_ns);
/*
 * Whether, on this CPU, a call could be repaired that a stop lands in while the thread is running,
 * or asleep; see arch.h.
 */
bool stop_evidence_is_repairable(const struct stop_evidence *evidence, bool is_running);
/* Whether it has long done nothing but compute, so that one stop is most unlikely to land in a
 * call. */
bool stop_evidence_is_only_computing(const struct stop_evidence *evidence);
