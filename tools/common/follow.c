#include "tools/common/follow.h"

#include <inttypes.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/record/recorder.h"

#define LOSS_NOTICE_PERIOD_NS SECOND_NS

struct runner {
    struct run *run;
    struct pipeline *pipeline;
    struct follow *follow;
    struct recorder *recorder;
    bool in_view;
    uint64_t reported_lost;
    int64_t reported_ns;
};

static void report_losses(struct runner *runner, bool final)
{
    const uint64_t lost = runner->pipeline->session->lost;
    if (lost == runner->reported_lost ||
        (!final && clock_now_ns() - runner->reported_ns < LOSS_NOTICE_PERIOD_NS))
        return;
    run_notice("%" PRIu64 " event%s lost so far, having come faster than they could be taken", lost,
               plural(lost));
    runner->reported_lost = lost;
    runner->reported_ns = clock_now_ns();
}

static void report_event(struct runner *runner, const struct event *event)
{
    const struct session *session = runner->pipeline->session;
    const struct target *target = session_first_target(session);
    const bool is_obvious =
        (target && target->launched) || session_is_replay(session) || runner->follow->is_brief;
    if (event->kind == EVENT_READY &&
        (runner->follow->verbose || (isatty(STDERR_FILENO) && !is_obvious))) {
        run_notice(session_is_replay(session) ? "a recording of %s, made with %s"
                                              : "attached to %s with %s; Ctrl-C ends",
                   session->targets_text, session->source_name);
    } else if (event->kind == EVENT_NOTICE) {
        run_notice("%s", event->text);
    } else if (event->kind == EVENT_CAUGHT_UP || event->kind == EVENT_LOST) {
        report_losses(runner, false);
    }
}

/* If so, the command decides what Ctrl-C means, and we end when it exits. */
static bool command_gets_ctrl_c(const struct session *session)
{
    const struct target *target = session_first_target(session);
    return target && target->launched && !session_targets_exited(session) &&
           getpgid(target->process.id.pid) == getpgrp();
}

static void take(void *context, const struct event *event)
{
    struct runner *runner = context;
    struct follow *follow = runner->follow;
    const struct session *session = runner->pipeline->session;
    if (event->kind == EVENT_READY && !follow->has_begun)
        callback_call(follow->begun);
    follow->has_begun |= event->kind == EVENT_READY;
    if (!follow->live && (event->kind == EVENT_READY || event->kind == EVENT_CAUGHT_UP))
        loop_ignore_ctrl_c(command_gets_ctrl_c(session));
    if (runner->recorder && follow->has_begun)
        event_send(recorder_sink(runner->recorder), *event);
    if (!follow->live) {
        if (follow->printer.take)
            follow->printer.take(follow->printer.context, event);
        report_event(runner, event);
    }
    const bool stays_open = follow->stays_open || session_is_replay(session);
    if (event->kind == EVENT_END &&
        !(runner->in_view && stays_open && !event->error && !session_targets_exited(session)))
        loop_quit(runner->run->loop);
}

static bool run_to_end(struct runner *runner)
{
    struct run *run = runner->run;
    struct pipeline *pipeline = runner->pipeline;
    pipeline->listener = (struct event_sink){take, runner};
    runner->in_view = runner->follow->live;
    const bool shown = !runner->in_view || run_show(run, pipeline_open_view(pipeline));
    if (runner->in_view && shown)
        pipeline_finish(pipeline);
    runner->in_view = false;

    run->stop = (struct callback){pipeline_finish, pipeline};
    while (shown && !pipeline->session->ended)
        loop_run(run->loop);
    run->stop = (struct callback){0};
    loop_ignore_ctrl_c(false);
    pipeline->listener = (struct event_sink){0};
    report_losses(runner, true);
    callback_call(runner->follow->ended);

    const struct target *target = session_first_target(pipeline->session);
    if (session_error(pipeline->session))
        run->error = *session_error(pipeline->session);
    if (target && target->launched)
        run_take_status(run, target);
    return shown && !session_error(pipeline->session);
}

bool follow_pipeline(struct run *run, struct pipeline *pipeline, struct follow *follow)
{
    struct runner runner = {.run = run, .pipeline = pipeline, .follow = follow};
    if (follow->record_path && !(runner.recorder = recorder_open(
                                     run->loop, follow->record_path,
                                     (struct callback){pipeline_finish, pipeline}, &run->error)))
        return false;
    bool succeeded =
        pipeline_start(pipeline, run->loop, &follow->request, &run->targets, &run->error) &&
        run_to_end(&runner);
    if (runner.recorder)
        succeeded &= recorder_close(runner.recorder, run->file.has_failed,
                                    succeeded ? &run->error : &(struct error){0});
    return succeeded;
}
