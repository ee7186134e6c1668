#pragma once

/*
 * The agent is the process in which a tracer runs. It writes events to a socket, and never waits
 * for the tool to read them: what does not fit is dropped and counted. So neither a stalled reader
 * nor Ctrl-Z holds up the tracer, and whatever blocks the tracer does not hold up the tool.
 *
 * It works in turns of at most 20 ms. A turn takes what the tracer has seen, does the periodic work
 * (new processes, blocked calls or totals), and sends as much as the socket accepts.
 *
 * When the socket is shut down or closed, it stops the tracer, sends what is left and then
 * EVENT_END, and cleans up.
 */

#include "libcore/instruments/syscalls/tracer.h"
#include "libcore/session/source.h"

/* Works out what the tracer is to do. The plan has nothing that must be freed. */
void agent_plan(struct trace_plan *plan, const struct source_request *request);

/* The body of the agent, to be called in a new child process. */
_Noreturn void agent_main(int socket, const struct tracer_kind *kind,
                          const struct source_request *request, const struct target_list *targets);
