#pragma once

/* One run of sampling, on a worker's thread: the clock, and what it sends. */

#include "libcore/instruments/sampler/sampler.h"
#include "libcore/session/worker_source.h"

/* The state for stack_run_main(), which frees it. Its labels are numbered from `first_label`. */
struct stack_run *stack_run_new(const struct sampler_method *method,
                                const struct source_request *request,
                                const struct target_list *targets, uint32_t first_label);
/* For one that is not going to run. */
void stack_run_free(struct stack_run *run);

/* Posts a struct event_batch from time to time. Its requests are orders. */
void stack_run_main(struct worker *worker, void *run);
