#pragma once

/* A source at work on its targets, until the time is up or the last of them has exited. */

#include "libcore/source/source.h"

struct session;

/* Whether a source of that name, if one is given, can deliver the subject. */
bool session_check_source(const struct source_request *request, struct error *error);

/* Takes over the targets, even on failure. A launched one is released when the source is ready. */
struct session *session_start(struct loop *loop, const struct source_request *request,
                              struct target_list *targets, struct event_sink sink,
                              struct error *error);
/* Ends it early. EVENT_END follows. */
void session_finish(struct session *session);
void session_close(struct session *session);

const struct target_list *session_targets(const struct session *session);
const char *session_source_name(const struct session *session);
bool session_targets_exited(const struct session *session);
/* Why it ended, if that was a failure; otherwise NULL. */
const struct error *session_error(const struct session *session);
bool session_has_ended(const struct session *session);
/* How many events have been lost so far. */
uint64_t session_lost(const struct session *session);
