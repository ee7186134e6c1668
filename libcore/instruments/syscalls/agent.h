#pragma once

/*
 * The process in which a tracer runs. It writes events to a socket, and never waits for the other
 * end: what cannot be taken is dropped and counted. So neither a stalled reader nor Ctrl-Z holds up
 * the tracer, and whatever blocks the tracer does not hold up the tool.
 *
 * It ends with EVENT_END when the socket is shut or closed, and cleans up after that.
 */

#include "libcore/instruments/syscalls/tracer.h"
#include "libcore/session/source.h"

/* What the tracer is to do, without anything that has to be freed. */
void agent_plan(struct trace_plan *plan, const struct source_request *request);

/* For a new child. */
_Noreturn void agent_main(int socket, const struct tracer_kind *kind,
                          const struct source_request *request, const struct target_list *targets);
