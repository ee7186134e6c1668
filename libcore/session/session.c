#include "libcore/session/session.h"

#include <unistd.h>

#include "libcore/base/buffer.h"
#include "libcore/base/text.h"
#include "libcore/session/replay.h"

/* That kind or the first of its fallbacks that the request allows, or NULL. */
static const struct source_kind *find_kind(const struct source_kind *kind,
                                           const struct source_request *request)
{
    while (kind && request->source_name && strcmp(request->source_name, kind->name) != 0)
        kind = kind->fallback;
    return kind;
}

bool session_check_source(const struct source_request *request, struct error *error)
{
    if (find_kind(request->source, request))
        return true;
    AUTO_BUFFER struct buffer names = {0};
    for (const struct source_kind *kind = request->source; kind; kind = kind->fallback)
        buffer_printf(&names, "%s%s", names.size ? ", " : "", kind->name);
    return fail(error, ERROR_USAGE, "there is no source '%s'; choose from %s", request->source_name,
                buffer_text(&names));
}

static void finish(void *context)
{
    session_finish(context);
}

/* Only the last exit matters, so it is enough to wait for one target at a time. */
static void await_next_exit(void *context)
{
    struct session *session = context;
    const struct target *targets = session->targets.items.items;
    loop_cancel(&session->exit_watch);
    while (session->exited < session->targets.items.count &&
           pidfd_has_exited(targets[session->exited].pidfd))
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
    if (session->targets.items.count && !scope_is_open(&session->request.scope))
        await_next_exit(session);
}

static void take_ready(struct session *session, struct event event)
{
    const struct error *refusal = &session->first_refusal;
    if (session_is_replay(session)) {
        text_copy(session->source_name, sizeof session->source_name, event.label.source);
        text_copy(session->targets_text, sizeof session->targets_text, event.label.targets);
    }
    event.label = (struct stream_label){.stream_type = session->request.stream_type,
                                        .source = session->source_name,
                                        .targets = session->targets_text};
    session->ready = true;
    event_send(session->sink, event);
    if (refusal->kind) {
        AUTO_BUFFER struct buffer text = {0};
        buffer_printf(&text, "using %s, since %.*s: %s", session->source_name,
                      (int)strcspn(refusal->text, ";"), refusal->text, session->source->kind->cost);
        event_send(session->sink, (struct event){.kind = EVENT_NOTICE,
                                                 .time_ns = event.time_ns,
                                                 .text = buffer_text(&text)});
    }
    if (!session->finishing)
        begin(session);
}

static bool can_fall_back(struct session *session, const struct error *error)
{
    if (session->ready || session->finishing || session_is_replay(session) ||
        (error->kind != ERROR_DENIED && error->kind != ERROR_FAILED) ||
        !find_kind(session->next_kind, &session->request))
        return false;
    if (!session->first_refusal.kind)
        session->first_refusal = *error;
    return true;
}

static void fall_back(void *context);

static void take(void *context, const struct event *event)
{
    struct session *session = context;
    if (session->ended)
        return;
    if (event->kind == EVENT_READY) {
        take_ready(session, *event);
        return;
    }
    if (event->kind == EVENT_END && event->error && can_fall_back(session, event->error)) {
        session->fallback = loop_timer(session->loop, 0, 0, (struct callback){fall_back, session});
        return;
    }
    if (event->kind == EVENT_LOST)
        session->lost += event->count;
    if (event->kind == EVENT_END) {
        session->finishing = session->ended = true;
        if (event->error)
            session->error = *event->error;
    }
    session->sink.take(session->sink.context, event);
}

static bool has_running_target(const struct session *session)
{
    return vec_any(target, &session->targets.items, !target->launched) ||
           (scope_is_open(&session->request.scope) && !session->request.scope.everything);
}

static bool may_use(const struct session *session, const struct source_kind *kind,
                    struct error *error)
{
    const char *refusal = session->first_refusal.text;
    return !kind->harm || session->request.source_name || !has_running_target(session) ||
           fail(error, ERROR_DENIED,
                "%.*s; %sadd --source %s to this tool's command line, which %s",
                (int)strcspn(refusal, ";"), refusal, geteuid() ? "run with sudo, or " : "",
                kind->name, kind->harm);
}

static bool open_next(struct session *session, struct error *error)
{
    const struct source_request *request = &session->request;
    do {
        const struct source_kind *kind =
            request->replay_path ? &replay_source : find_kind(session->next_kind, request);
        session->next_kind = kind->fallback;
        if (!may_use(session, kind, error))
            return false;
        text_copy(session->source_name, sizeof session->source_name, kind->name);
        session->source = kind->open(kind, session->loop, request, &session->targets,
                                     (struct event_sink){take, session}, error);
    } while (!session->source && can_fall_back(session, error));
    return session->source;
}

static void fall_back(void *context)
{
    struct session *session = context;
    struct error error;
    loop_cancel(&session->fallback);
    session->source->kind->close(session->source);
    session->source = NULL;
    if (session->finishing)
        take(session, &(struct event){.kind = EVENT_END});
    else if (!open_next(session, &error))
        take(session, &(struct event){.kind = EVENT_END, .error = &error});
}

static void describe_targets(struct session *session)
{
    const struct scope *scope = &session->request.scope;
    const struct target *first = session_first_target(session);
    AUTO_BUFFER struct buffer text = {0};
    if (scope->cgroup)
        buffer_printf(&text, "the cgroup %s", scope->cgroup);
    else if (scope->everything)
        buffer_add_text(&text, "the whole system");
    else if (first)
        buffer_printf(&text, "%d (%s)", first->process.id.pid, first->process.name);
    if (session->targets.items.count > 1)
        buffer_printf(&text, " and %zu more", session->targets.items.count - 1);
    vec_each (name, &scope->names)
        if (!name->excludes)
            buffer_printf(&text, "%sany %s to come", text.size ? ", " : "", name->text);
    text_copy(session->targets_text, sizeof session->targets_text, buffer_text(&text));
}

struct session *session_start(struct loop *loop, const struct source_request *request,
                              struct target_list *targets, struct event_sink sink,
                              struct error *error)
{
    struct session *session = NEW(struct session, .loop = loop, .next_kind = request->source,
                                  .request = *request, .targets = *targets, .sink = sink);
    *targets = (struct target_list){0};
    describe_targets(session);
    if (session_check_source(request, error) && open_next(session, error))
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
    if (!session->fallback)
        session->source->kind->finish(session->source);
}

void session_pause(struct session *session, bool pauses)
{
    if (session->ready && !session->finishing && session->source->kind->pause)
        session->source->kind->pause(session->source, pauses);
}

void session_close(struct session *session)
{
    if (!session)
        return;
    loop_cancel(&session->exit_watch);
    loop_cancel(&session->time_limit);
    loop_cancel(&session->fallback);
    if (session->source)
        session->source->kind->close(session->source);
    targets_close(&session->targets);
    free(session);
}

const struct target *session_first_target(const struct session *session)
{
    return session->targets.items.count ? &session->targets.items.items[0] : NULL;
}

bool session_is_replay(const struct session *session)
{
    return session->request.replay_path;
}

bool session_targets_exited(const struct session *session)
{
    return session->exited && session->exited == session->targets.items.count;
}

const struct error *session_error(const struct session *session)
{
    return session->error.kind ? &session->error : NULL;
}
