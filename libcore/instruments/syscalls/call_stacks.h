#pragma once

/* Unwinds and names the stacks of calls, for any number of processes, which share their modules. */

#include "libcore/instruments/syscalls/tracer.h"
#include "libcore/record/event.h"

struct call_stacks;

/* The sink gets notices. */
struct call_stacks *call_stacks_new(struct event_sink sink);
void call_stacks_free(struct call_stacks *stacks);

void call_stacks_change(struct call_stacks *stacks, const struct code_change *change);
/* That one gets the copy plans of language runtimes. */
void call_stacks_set_tracer(struct call_stacks *stacks, struct tracer *tracer);
/* Makes the plans that can be made by now. True if this should be called again very soon. */
bool call_stacks_await_runtimes(struct call_stacks *stacks);
bool call_stacks_has_runtime(const struct call_stacks *stacks, pid_t pid);

/* Gives the call its frames, which are valid until the next time. */
void call_stacks_name(struct call_stacks *stacks, const struct raw_call *raw,
                      struct file_call *call);
