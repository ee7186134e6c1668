#pragma once

/*
 * Copies a running thread's registers and stack, by stopping it for just that long. A helper
 * process does it, so that the thread goes on even if we are stopped or killed meanwhile.
 */

#include <sys/types.h>

#include "libcore/data/registers.h"

/* Zero is one that has not been started. It belongs to one thread. */
struct ptrace_sampler {
    pid_t helper;
    int socket;
    struct shared_sample *shared;
};

enum { MAX_SHIELDED_THREADS = 15 };

struct ptrace_sample_request {
    pid_t tid;
    /* Threads to hold meanwhile, so that no ignored signal can wake them (see signals.h). */
    uint32_t shielded_count;
    pid_t shielded[MAX_SHIELDED_THREADS];
};

struct ptrace_sample {
    struct registers registers;
    struct memory_copy stack; /* valid until the next */
    bool was_in_call;
};

/*
 * Failure leaves its reason in errno: ETIMEDOUT if the thread did not stop soon, and EBUSY while
 * the helper is still finishing a call for it.
 */
bool ptrace_sampler_take(struct ptrace_sampler *sampler,
                         const struct ptrace_sample_request *request, struct ptrace_sample *sample);
/* The helper stays behind until it has finished those calls. */
void ptrace_sampler_close(struct ptrace_sampler *sampler);
