#include "tools/common/pipeline.h"

#include "libcore/base/text.h"

static void take(void *context, const struct event *event)
{
    struct pipeline *pipeline = context;
    if (event->kind == EVENT_NOTICE)
        text_copy(pipeline->notice, sizeof pipeline->notice, event->text);
    if (pipeline->class->take)
        pipeline->class->take(pipeline, event);
    if (pipeline->listener.take)
        pipeline->listener.take(pipeline->listener.context, event);
    if (pipeline->view && event->kind == EVENT_END && !pipeline->session->ready)
        pipeline->view->placeholder = "";
    if (pipeline->view &&
        (event->kind == EVENT_READY || event->kind == EVENT_NOTICE || event->kind == EVENT_END))
        table_view_update(pipeline->view);
}

bool pipeline_start(struct pipeline *pipeline, struct loop *loop,
                    const struct source_request *request, struct target_list *targets,
                    struct error *error)
{
    pipeline->session =
        session_start(loop, request, targets, (struct event_sink){take, pipeline}, error);
    return pipeline->session;
}

void pipeline_finish(void *pipeline)
{
    session_finish(((struct pipeline *)pipeline)->session);
}

void pipeline_release(struct pipeline *pipeline)
{
    pipeline->is_released = true;
    if (pipeline->view)
        return;
    session_close(pipeline->session);
    if (pipeline->class->destroy)
        pipeline->class->destroy(pipeline);
}

static void detach_view(void *context)
{
    struct pipeline *pipeline = context;
    pipeline->view = NULL;
    if (pipeline->is_released)
        pipeline_release(pipeline);
}

struct view *pipeline_open_view(struct pipeline *pipeline)
{
    pipeline->view = pipeline->class->open_view(pipeline);
    pipeline->view->view.closed = (struct callback){detach_view, pipeline};
    return &pipeline->view->view;
}

void pipeline_draw_header(const struct pipeline *pipeline, struct canvas *canvas)
{
    const struct session *session = pipeline->session;
    canvas_text(canvas, STYLE_STRONG, pipeline->class->title);
    canvas_printf(canvas, STYLE_PLAIN, "  %s", session->targets_text);
    const bool has_failed = session->ended && !session->ready;
    if (!has_failed)
        canvas_printf(canvas, STYLE_FAINT, "  source: %s%s", session->source_name,
                      session_is_replay(session) ? ", replayed" : "");
    if (session->ended)
        canvas_text(canvas, STYLE_ALERT,
                    has_failed                        ? "  not started"
                    : session_targets_exited(session) ? "  exited"
                                                      : "  done");
    canvas_newline(canvas);
    if (session_error(session))
        canvas_paragraph(canvas, STYLE_ALERT, session_error(session)->text);
    else if (*pipeline->notice)
        canvas_paragraph(canvas, STYLE_ALERT, pipeline->notice);
}

void pipeline_open_screen(struct pipeline *pipeline, struct tui *tui, struct process_id process)
{
    AUTO_TARGETS struct target_list targets = {0};
    struct error error;
    if (targets_open(&targets, process, &error) &&
        pipeline_start(pipeline, tui_loop(tui), &pipeline->class->request, &targets, &error))
        tui_push(tui, pipeline_open_view(pipeline));
    else
        tui_error(tui, &error);
    pipeline_release(pipeline);
}
