#pragma once

/* A view draws into a rectangle and handles named actions. The tui keeps a stack of them. */

#include "libcore/base/job.h"
#include "libcore/report/column.h"
#include "tui/canvas.h"
#include "tui/keymap.h"

struct tui;
struct view;

/* A key of one view's own. */
struct binding {
    int key;
    const char *label; /* a word for the footer; NULL keeps it to the help screen */
    const char *help;
    void (*run)(struct view *view);
};

struct view_class {
    void (*draw)(struct view *view, struct canvas *canvas);
    /* Returns false to leave the action to the tui. */
    bool (*act)(struct view *view, enum action action);
    void (*click)(struct view *view, int row, int column); /* optional */
    void (*destroy)(struct view *view);
};

struct view {
    const struct view_class *class;
    void *context;                     /* the screen that embeds the view; it is freed with it */
    struct job *job;                   /* what feeds it, to be stopped with it; may be NULL */
    struct callback closed;            /* optional: tells whatever else feeds it */
    const struct binding *bindings;    /* ends with key 0; may be NULL */
    const struct column_list *columns; /* for the help screen; may be NULL */
    const char *filter;                /* for the footer; may be NULL */
    struct tui *tui;                   /* set when it is pushed */
    int key; /* the latest that it was given, for a function that is bound to several */
    bool paused;
};

void view_destroy(struct view *view);
