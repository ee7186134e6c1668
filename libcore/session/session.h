#pragma once

/*
 * A session runs the best available source on a set of targets. It ends when the time is up, or
 * when the last target has exited and the scope can bring no more.
 *
 * It tries the sources in order. One that fails before EVENT_READY, for lack of privilege or
 * support, is replaced by the next, and a notice then says why. The sink sees only one stream.
 */

#include "libcore/session/source.h"

/* Its owner may read the first group of members. */
struct session {
    char source_name[32];
    char targets_text[256]; /* like "12 (tar) and 2 more", or "the whole system" */
    uint64_t lost;          /* how many events, so far */
    bool ready, finishing, ended;

    struct loop *loop;
    struct source_request request;
    struct target_list targets;
    struct event_sink sink;
    struct source *source;
    const struct source_kind *next_kind;
    struct error first_refusal, error;
    struct watch *exit_watch, *time_limit, *fallback;
    size_t exited; /* the targets before this one have all exited */
};

/* Whether the request's source or one of its fallbacks has the name, if one is given. */
bool session_check_source(const struct source_request *request, struct error *error);

/* Takes over the targets, even on failure. A launched one is released when the source is ready. */
struct session *session_start(struct loop *loop, const struct source_request *request,
                              struct target_list *targets, struct event_sink sink,
                              struct error *error);
/* Ends it early. EVENT_END follows. */
void session_finish(struct session *session);
/* Only once it is ready, and if its source can. */
void session_pause(struct session *session, bool pauses);
void session_close(struct session *session);

/* NULL if it has none, as for the whole system or a recording. */
const struct target *session_first_target(const struct session *session);
bool session_is_replay(const struct session *session);
bool session_targets_exited(const struct session *session);
/* Why it ended, if that was a failure; otherwise NULL. */
const struct error *session_error(const struct session *session);
