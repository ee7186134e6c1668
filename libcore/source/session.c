#include "libcore/source/session.h"

#include <poll.h>

#include "libcore/base/buffer.h"

/* In order of preference. */
static const struct source_kind *const kinds[] = {&bpf_source, &perf_source};

struct session {
    struct loop *loop;
    struct source_request request;
    struct target_list targets;
    struct event_sink sink;
    struct source *source;
    struct watch *exit_watch, *time_limit;
    size_t exited; /* the targets before this one have all exited */
    uint64_t lost;
    bool finishing, ended;
    struct error error;
};

static const struct source_kind *choose(const struct source_request *request, struct error *error)
{
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!(kinds[i]->subjects & request->subject))
            continue;
        if (!request->source_name || strcmp(request->source_name, kinds[i]->name) == 0)
            return kinds[i];
        buffer_printf(&names, "%s%s", names.size ? ", " : "", kinds[i]->name);
    }
    error_set(error, ERROR_USAGE, "there is no source '%s'; choose from %s", request->source_name,
              buffer_text(&names));
    return NULL;
}

bool session_check_source(const struct source_request *request, struct error *error)
{
    return choose(request, error);
}

static void finish(void *context)
{
    session_finish(context);
}

static bool has_exited(const struct target *target)
{
    return poll(&(struct pollfd){target->pidfd, POLLIN, 0}, 1, 0) > 0;
}

/* Only the last exit matters, so it is enough to wait for one target at a time. */
static void await_next_exit(void *context)
{
    struct session *session = context;
    const struct target *targets = session->targets.items.items;
    loop_cancel(&session->exit_watch);
    while (session->exited < session->targets.items.count && has_exited(&targets[session->exited]))
        session->exited++;
    if (session->exited == session->targets.items.count)
        session->exit_watch = loop_timer(session->loop, 0, 0, (struct callback){finish, session});
    else
        session->exit_watch = loop_on_readable(session->loop, targets[session->exited].pidfd,
                                               (struct callback){await_next_exit, session});
}

static void begin(struct session *session)
{
    vec_each (target, &session->targets.items)
        target_release(target);
    if (session->request.duration_ns)
        session->time_limit = loop_timer(session->loop, session->request.duration_ns, 0,
                                         (struct callback){finish, session});
    await_next_exit(session);
}

static void take(void *context, const struct event *event)
{
    struct session *session = context;
    if (session->ended)
        return;
    if (event->kind == EVENT_READY && !session->finishing)
        begin(session);
    if (event->kind == EVENT_LOST)
        session->lost += event->count;
    if (event->kind == EVENT_END) {
        session->finishing = session->ended = true;
        if (event->error)
            session->error = *event->error;
    }
    session->sink.take(session->sink.context, event);
}

struct session *session_start(struct loop *loop, const struct source_request *request,
                              struct target_list *targets, struct event_sink sink,
                              struct error *error)
{
    struct session *session =
        NEW(struct session, .loop = loop, .request = *request, .targets = *targets, .sink = sink);
    *targets = (struct target_list){0};
    const struct source_kind *kind = choose(request, error);
    if (kind)
        session->source =
            kind->open(loop, request, &session->targets, (struct event_sink){take, session}, error);
    if (session->source)
        return session;
    session_close(session);
    return NULL;
}

void session_finish(struct session *session)
{
    if (session->finishing)
        return;
    session->finishing = true;
    loop_cancel(&session->exit_watch);
    loop_cancel(&session->time_limit);
    session->source->kind->finish(session->source);
}

void session_close(struct session *session)
{
    if (!session)
        return;
    loop_cancel(&session->exit_watch);
    loop_cancel(&session->time_limit);
    if (session->source)
        session->source->kind->close(session->source);
    targets_close(&session->targets);
    free(session);
}

const struct target_list *session_targets(const struct session *session)
{
    return &session->targets;
}

const char *session_source_name(const struct session *session)
{
    return session->source->kind->name;
}

bool session_targets_exited(const struct session *session)
{
    return session->exited == session->targets.items.count;
}

const struct error *session_error(const struct session *session)
{
    return session->error.kind ? &session->error : NULL;
}

bool session_has_ended(const struct session *session)
{
    return session->ended;
}

uint64_t session_lost(const struct session *session)
{
    return session->lost;
}
