#pragma once

/* The stack of a thread that is off the CPU, read without stopping it. */

#include "libcore/instruments/sampler/sampler.h"
#include "libcore/instruments/waits/public.h"

/* Sets its blocked stack, or ends it if it has gone. False if it is running, or ran meanwhile. */
bool blocked_probe(struct sampler *sampler, struct sampled_thread *thread);
/* Sets it to what can be seen without its memory. `kernel_stack` is as in /proc, or NULL. */
void blocked_describe(struct sampler *sampler, struct sampled_thread *thread,
                      const struct thread_facts *facts, const char *kernel_stack);

#define YAMA_NOTICE                                                                                \
    "threads may not be read, as under Yama's ptrace_scope, so blocked ones have only their "      \
    "state and wchan; run with sudo, or start the program with sample -- COMMAND"
