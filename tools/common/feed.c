#include "tools/common/feed.h"

#include "libcore/base/text.h"
#include "tools/common/sources.h"

void feed_init(struct feed *feed, const struct feed_class *class)
{
    *feed = (struct feed){.class = class, .holders = 1};
}

static void take(void *context, const struct event *event)
{
    struct feed *feed = context;
    if (event->kind == EVENT_NOTICE)
        text_copy(feed->notice, sizeof feed->notice, event->text);
    feed->class->take(feed, event);
    if (feed->listener.take)
        feed->listener.take(feed->listener.context, event);
    if (feed->view && event->kind == EVENT_END && !session_has_begun(feed->session))
        feed->view->placeholder = "";
    if (feed->view &&
        (event->kind == EVENT_READY || event->kind == EVENT_NOTICE || event->kind == EVENT_END))
        table_view_update(feed->view);
}

bool feed_start(struct feed *feed, struct loop *loop, const struct source_request *request,
                struct target_list *targets, struct error *error)
{
    feed->session =
        session_start(loop, source_kinds, request, targets, (struct event_sink){take, feed}, error);
    return feed->session;
}

void feed_release(struct feed *feed)
{
    if (--feed->holders)
        return;
    session_close(feed->session);
    feed->class->destroy(feed);
}

void feed_attach_view(struct feed *feed, struct table_view *view)
{
    feed->holders++;
    feed->view = view;
}

void feed_detach_view(struct feed *feed)
{
    feed->view = NULL;
    feed_release(feed);
}

void feed_draw_header(const struct feed *feed, struct canvas *canvas)
{
    const struct session *session = feed->session;
    canvas_text(canvas, STYLE_STRONG, feed->class->title);
    canvas_printf(canvas, STYLE_PLAIN, "  %s", session_targets_text(session));
    const bool has_failed = session_has_ended(session) && !session_has_begun(session);
    if (!has_failed)
        canvas_printf(canvas, STYLE_FAINT, "  source: %s%s", session_source_name(session),
                      session_is_replay(session) ? ", replayed" : "");
    if (session_has_ended(session))
        canvas_text(canvas, STYLE_ALERT,
                    has_failed                        ? "  not started"
                    : session_targets_exited(session) ? "  exited"
                                                      : "  done");
    canvas_newline(canvas);
    if (session_error(session))
        canvas_paragraph(canvas, STYLE_ALERT, session_error(session)->text);
    else if (*feed->notice)
        canvas_paragraph(canvas, STYLE_ALERT, feed->notice);
}

void feed_open_screen(struct feed *feed, struct tui *tui, struct process_id process)
{
    AUTO_TARGETS struct target_list targets = {0};
    struct error error;
    if (targets_open(&targets, process, &error) &&
        feed_start(feed, tui_loop(tui), &feed->class->request, &targets, &error))
        tui_push(tui, feed->class->open_view(feed));
    else
        tui_error(tui, &error);
    feed_release(feed);
}
