#pragma once

/*
 * Which running threads the sampler may stop with ptrace, and when.
 *
 * A thread is stopped only on evidence that it runs user code (linux/ptrace/stop_evidence.h). The
 * main thread needs more, and so does one that has children: while it is stopped, a signal wakes
 * some other thread, even if the process ignores it. If any thread would notice that, the sample is
 * not taken.
 *
 * With --source ptrace, such a thread is protected from ignored signals instead: it is stopped
 * once, and then watched until its call returns. If that would itself do harm, the sample is not
 * taken either.
 */

#include "libcore/linux/ptrace/sampler.h"
#include "libcore/linux/ptrace/stop_evidence.h"
#include "libcore/linux/ptrace/stop_obstacle.h"
#include "libcore/linux/ptrace/wakeup.h"

struct sampler;
struct sampled_thread;

/* Which signals would change what a call returns. */
struct signal_risk {
    bool from_any, from_handled;
};

/* What the policy keeps of each thread. Zero is one of which nothing is known. */
struct stop_history {
    struct stop_evidence evidence;
    bool is_asleep;
    struct {
        struct task_position position;
        int64_t since_ns;
        bool is_runtime_idle, is_protected;
        bool is_examined; /* the next two are known */
        enum wakeup_effect effect;
        struct signal_risk risk;
        bool has_mask;
        uint64_t mask; /* the signals that it blocks */
    } sleep;
    struct signal_risk past_risk; /* of all the calls that it has been seen in */
};

/* The thread has been found asleep in a new place, or still in the old one, or running. */
void stop_history_note_sleep(struct stop_history *history, const struct task_position *position,
                             bool is_runtime_idle);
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
