#pragma once

/*
 * Copies a running thread's registers and stack, by stopping it for just that long. A helper
 * process does it, so that the thread goes on even if we are stopped or killed meanwhile.
 */

#include <sys/types.h>

#include "libcore/base/error.h"
#include "libcore/linux/copy_plan/collector.h"
#include "libcore/linux/copy_plan/runner.h"
#include "libcore/linux/proc/wait.h"
#include "libcore/linux/registers.h"

/* Zero is one that has not been started. It belongs to one thread. */
struct ptrace_sampler {
    pid_t helper;
    int socket;
    struct shared_sample *shared;
    struct copy_collector heap_copies;
    struct error failure; /* has a kind once the helper was killed by someone else */
};

enum { MAX_PROTECTED_THREADS = 255 };

struct ptrace_sample_request {
    pid_t tid;
    bool is_recipient;                 /* of signals; see signals.h */
    const struct copy_plan *copy_plan; /* to run in the stop, or NULL */
    struct copied_thread copied;       /* for that */
    /* The threads that an ignored signal must not wake unseen meanwhile. */
    uint32_t protected_count;
    struct protected_thread {
        pid_t tid;
        bool may_attach; /* otherwise it has to be traced already */
    } protected[MAX_PROTECTED_THREADS];
};

struct ptrace_sample {
    struct registers registers;
    struct memory_copy stack; /* these two are valid until the next */
    struct memory_copies heap_copies;
    struct task_position position;
};

/*
 * Failure leaves its reason in errno: ETIMEDOUT if the thread did not stop soon, EBUSY while the
 * helper is watching a call of its, and EDEADLK if another could not be protected.
 */
bool ptrace_sampler_take(struct ptrace_sampler *sampler,
                         const struct ptrace_sample_request *request, struct ptrace_sample *sample);
/* The helper stays behind until it has finished those calls. */
void ptrace_sampler_close(struct ptrace_sampler *sampler);
