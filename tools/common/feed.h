#pragma once

/*
 * A session wired to the model that its events go into. The same feed serves a tool that prints,
 * the tool's live view, and that view when ptop opens it.
 */

#include "libcore/session/session.h"
#include "tui/table_view.h"

struct feed;

struct feed_class {
    const char *title;
    struct source_request request; /* what is asked for unless the user says otherwise */
    void (*take)(struct feed *feed, const struct event *event);
    /* The view keeps the feed alive. */
    struct view *(*open_view)(struct feed *feed);
    void (*destroy)(struct feed *feed);
};

struct feed {
    const struct feed_class *class;
    unsigned holders;
    struct session *session;
    struct event_sink listener; /* optional: gets each event after the model */
    struct table_view *view;    /* while there is one */
    char notice[512];           /* the latest */
};

void feed_init(struct feed *feed, const struct feed_class *class);
/* Takes over the targets. */
bool feed_start(struct feed *feed, struct loop *loop, const struct source_request *request,
                struct target_list *targets, struct error *error);
void feed_release(struct feed *feed);

/* For a feed's view, when it opens and when it is destroyed. */
void feed_attach_view(struct feed *feed, struct table_view *view);
void feed_detach_view(struct feed *feed);

/* The title, the targets, how it stands, and any notice or error. */
void feed_draw_header(const struct feed *feed, struct canvas *canvas);

/* Starts a new feed on one process and pushes its view, or shows why that failed. Releases it. */
void feed_open_screen(struct feed *feed, struct tui *tui, struct process_id process);
