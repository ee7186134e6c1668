#pragma once

/*
 * A session wired to the model that its events go into. The same pipeline serves a tool that
 * prints, the tool's live view, and that view when ptop opens it.
 */

#include "libcore/session/session.h"
#include "tui/table_view.h"

struct pipeline;

struct pipeline_class {
    const char *title;
    struct source_request request; /* what is asked for unless the user says otherwise */
    /* A pipeline that only feeds its listener needs none of these. */
    void (*take)(struct pipeline *pipeline, const struct event *event);
    struct table_view *(*open_view)(struct pipeline *pipeline);
    void (*destroy)(struct pipeline *pipeline);
};

/* Set the class, and zero the rest. */
struct pipeline {
    const struct pipeline_class *class;
    bool is_released; /* by its maker, so that it ends with its view */
    struct session *session;
    struct event_sink listener; /* optional: gets each event after the model */
    struct table_view *view;    /* while there is one */
    char notice[512];           /* the latest */
};

/* Takes over the targets. */
bool pipeline_start(struct pipeline *pipeline, struct loop *loop,
                    const struct source_request *request, struct target_list *targets,
                    struct error *error);
/* Ends its session early. It can serve as a callback. */
void pipeline_finish(void *pipeline);
void pipeline_release(struct pipeline *pipeline);

/* The view keeps the pipeline alive. */
struct view *pipeline_open_view(struct pipeline *pipeline);

/* The title, the targets, how it stands, and any notice or error. */
void pipeline_draw_header(const struct pipeline *pipeline, struct canvas *canvas);

/*
 * Starts a new pipeline on one process and pushes its view, or shows why that failed. Releases it.
 */
void pipeline_open_screen(struct pipeline *pipeline, struct tui *tui, struct process_id process);
