#include "tools/cli/follow.h"

#include <inttypes.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"

#define LOSS_NOTICE_PERIOD_NS SECOND_NS

struct follower {
    struct run *run;
    struct feed *feed;
    const struct follow *follow;
    bool in_view;
    uint64_t told_lost;
    int64_t told_ns;
};

static void tell_of_loss(struct follower *follower, bool final)
{
    const uint64_t lost = session_lost(follower->feed->session);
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
    const struct session *session = follower->feed->session;
    const bool launched = session_targets(session)->items.items[0].launched;
    if (event->kind == EVENT_READY &&
        (follower->follow->verbose || (isatty(STDERR_FILENO) && !launched))) {
        AUTO_BUFFER struct buffer targets = {0};
        feed_describe_targets(&targets, follower->feed);
        run_notice("attached to %s with %s; Ctrl-C ends", buffer_text(&targets),
                   session_source_name(session));
    } else if (event->kind == EVENT_NOTICE) {
        run_notice("%s", event->text);
    } else if (event->kind == EVENT_CAUGHT_UP || event->kind == EVENT_LOST) {
        tell_of_loss(follower, false);
    }
}

static void take(void *context, const struct event *event)
{
    struct follower *follower = context;
    const struct follow *follow = follower->follow;
    const struct session *session = follower->feed->session;
    if (!follow->live) {
        if (follow->printer.take)
            follow->printer.take(follow->printer.context, event);
        tell(follower, event);
    }
    if (event->kind == EVENT_END && !(follower->in_view && follow->stays_open && !event->error &&
                                      !session_targets_exited(session)))
        loop_quit(follower->run->loop);
}

static void finish(void *context)
{
    session_finish(context);
}

static bool show(struct follower *follower)
{
    struct run *run = follower->run;
    struct tui *tui = tui_open(run->loop, &run->error);
    if (!tui)
        return false;
    tui_push(tui, follower->feed->class->open_view(follower->feed));
    follower->in_view = true;
    loop_run(run->loop);
    follower->in_view = false;
    tui_close(tui);
    session_finish(follower->feed->session);
    return true;
}

bool follow_prepare(struct run *run, struct follow *follow, const char *output_path,
                    size_t target_count, bool several)
{
    if (session_check_source(&follow->request, &run->error) && run_redirect(run, output_path) &&
        run_open_targets(run, target_count, several, follow->live, &follow->targets))
        return true;
    targets_close(&follow->targets);
    return false;
}

bool follow_feed(struct run *run, struct feed *feed, struct follow *follow)
{
    struct follower follower = {.run = run, .feed = feed, .follow = follow};
    if (!feed_start(feed, run->loop, &follow->request, &follow->targets, &run->error))
        return false;
    feed->listener = (struct event_sink){take, &follower};
    const bool shown = !follow->live || show(&follower);

    run->stop = (struct callback){finish, feed->session};
    while (shown && !session_has_ended(feed->session))
        loop_run(run->loop);
    run->stop = (struct callback){0};
    feed->listener = (struct event_sink){0};
    tell_of_loss(&follower, true);

    const struct target *target = &session_targets(feed->session)->items.items[0];
    const int status = target->launched ? target_exit_status(target) : 0;
    if (status < 0 && target->gate < 0 && !loop_was_interrupted())
        run_notice("the command is left running, as process %d", target->process.id.pid);
    run->status = MAX(status, 0);
    if (session_error(feed->session))
        run->error = *session_error(feed->session);
    return shown && !session_error(feed->session);
}
