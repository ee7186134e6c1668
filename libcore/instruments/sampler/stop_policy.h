#pragma once

/*
 * Which running threads the sampler may stop with ptrace, and when.
 *
 * A thread is stopped only on evidence that it runs user code (linux/ptrace/stop_evidence.h). The
 * main thread needs more, and so does one that has children: while it is stopped, a signal that the
 * process ignores wakes some other thread. Each thread that would notice has to be protected: it is
 * stopped once, and then watched until its call returns. By default that is done only to one that
 * runs user code, and with --source ptrace also to a blocked one whose call restarts exactly.
 * Otherwise the sample is not taken.
 */

#include "libcore/linux/ptrace/sampler.h"
#include "libcore/linux/ptrace/stop_evidence.h"
#include "libcore/linux/ptrace/stop_obstacle.h"
#include "libcore/linux/ptrace/wakeup.h"

struct sampler;
struct sampled_thread;

/* What the policy keeps of each thread. Zero is one of which nothing is known. */
struct stop_history {
    struct stop_evidence evidence;
    bool is_asleep, is_effect_known;
    struct task_position position; /* while it is asleep */
    enum wakeup_effect effect;
    bool is_protected;        /* in that sleep */
    bool makes_fragile_calls; /* it has been seen in one that a wake-up would change */
};

/* The thread has been found asleep in a new place, or still in the old one, or running. */
void stop_history_note_sleep(struct stop_history *history, const struct task_position *position);
void stop_history_note_same_sleep(struct stop_history *history, int64_t time_ns);
void stop_history_note_waking(struct stop_history *history);
void stop_history_note_sample(struct stop_history *history, const struct task_position *position,
                              int64_t time_ns);

/* Fills in the request, or says why not. It waits for evidence until `until_ns` at the latest. */
enum stop_obstacle stop_policy_plan(const struct sampler *sampler, struct sampled_thread *thread,
                                    int64_t until_ns, struct ptrace_sample_request *request);
/* After a request that was served, or that failed since a thread could not be protected. */
void stop_policy_note_protected(const struct sampler *sampler,
                                const struct ptrace_sample_request *request, bool are_protected);
