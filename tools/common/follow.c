#include "tools/common/follow.h"

#include <inttypes.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/record/recorder.h"
#include "tools/common/sources.h"

#define LOSS_NOTICE_PERIOD_NS SECOND_NS

struct follower {
    struct run *run;
    struct pipeline *pipeline;
    struct follow *follow;
    struct recorder *recorder;
    bool in_view;
    uint64_t told_lost;
    int64_t told_ns;
};

static void tell_of_loss(struct follower *follower, bool final)
{
    const uint64_t lost = session_lost(follower->pipeline->session);
    if (lost == follower->told_lost ||
        (!final && clock_now_ns() - follower->told_ns < LOSS_NOTICE_PERIOD_NS))
        return;
    run_notice("%" PRIu64 " event%s lost so far, having come faster than they could be taken", lost,
               plural(lost));
    follower->told_lost = lost;
    follower->told_ns = clock_now_ns();
}

static void tell(struct follower *follower, const struct event *event)
{
    const struct session *session = follower->pipeline->session;
    const struct target *target = session_first_target(session);
    const bool is_obvious =
        (target && target->launched) || session_is_replay(session) || follower->follow->is_brief;
    if (event->kind == EVENT_READY &&
        (follower->follow->verbose || (isatty(STDERR_FILENO) && !is_obvious))) {
        run_notice(session_is_replay(session) ? "a recording of %s, made with %s"
                                              : "attached to %s with %s; Ctrl-C ends",
                   session_targets_text(session), session_source_name(session));
    } else if (event->kind == EVENT_NOTICE) {
        run_notice("%s", event->text);
    } else if (event->kind == EVENT_CAUGHT_UP || event->kind == EVENT_LOST) {
        tell_of_loss(follower, false);
    }
}

/* It is then for the command to say what Ctrl-C means, and we end when it does. */
static bool command_hears_ctrl_c(const struct session *session)
{
    const struct target *target = session_first_target(session);
    return target && target->launched && !session_targets_exited(session) &&
           getpgid(target->process.id.pid) == getpgrp();
}

static void take(void *context, const struct event *event)
{
    struct follower *follower = context;
    struct follow *follow = follower->follow;
    const struct session *session = follower->pipeline->session;
    follow->has_begun |= event->kind == EVENT_READY;
    if (!follow->live && (event->kind == EVENT_READY || event->kind == EVENT_CAUGHT_UP))
        loop_ignore_ctrl_c(command_hears_ctrl_c(session));
    if (follower->recorder && follow->has_begun)
        event_send(recorder_sink(follower->recorder), *event);
    if (!follow->live) {
        if (follow->printer.take)
            follow->printer.take(follow->printer.context, event);
        tell(follower, event);
    }
    const bool stays_open = follow->stays_open || session_is_replay(session);
    if (event->kind == EVENT_END &&
        !(follower->in_view && stays_open && !event->error && !session_targets_exited(session)))
        loop_quit(follower->run->loop);
}

static void finish(void *context)
{
    const struct follower *follower = context;
    session_finish(follower->pipeline->session);
}

static bool show(struct follower *follower)
{
    struct run *run = follower->run;
    struct tui *tui = tui_open(run->loop, &run->error);
    if (!tui)
        return false;
    tui_push(tui, follower->pipeline->class->open_view(follower->pipeline));
    follower->in_view = true;
    loop_run(run->loop);
    follower->in_view = false;
    tui_close(tui);
    finish(follower);
    return true;
}

bool follow_prepare(struct run *run, struct follow *follow, const char *output_path,
                    size_t target_count)
{
    if (session_check_source(source_kinds, &follow->request, &run->error) &&
        run_redirect(run, output_path) &&
        run_open_targets(run, target_count, follow->live, &follow->targets))
        return true;
    targets_close(&follow->targets);
    return false;
}

static bool run_to_end(struct follower *follower)
{
    struct run *run = follower->run;
    struct pipeline *pipeline = follower->pipeline;
    pipeline->listener = (struct event_sink){take, follower};
    const bool shown = !follower->follow->live || show(follower);

    run->stop = (struct callback){finish, follower};
    while (shown && !session_has_ended(pipeline->session))
        loop_run(run->loop);
    run->stop = (struct callback){0};
    loop_ignore_ctrl_c(false);
    pipeline->listener = (struct event_sink){0};
    tell_of_loss(follower, true);
    callback_call(follower->follow->ended);

    const struct target *target = session_first_target(pipeline->session);
    if (session_error(pipeline->session))
        run->error = *session_error(pipeline->session);
    if (target && target->launched)
        run_take_status(run, target);
    return shown && !session_error(pipeline->session);
}

bool follow_pipeline(struct run *run, struct pipeline *pipeline, struct follow *follow)
{
    struct follower follower = {.run = run, .pipeline = pipeline, .follow = follow};
    if (follow->record_path &&
        !(follower.recorder = recorder_open(run->loop, follow->record_path,
                                            (struct callback){finish, &follower}, &run->error)))
        return false;
    bool succeeded =
        pipeline_start(pipeline, run->loop, &follow->request, &follow->targets, &run->error) &&
        run_to_end(&follower);
    if (follower.recorder)
        succeeded &= recorder_close(follower.recorder, run->file.has_failed,
                                    succeeded ? &run->error : &(struct error){0});
    return succeeded;
}
