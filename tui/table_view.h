#pragma once

/*
 * Shows rows, flat or as a tree, under a header, and handles selection, scrolling, folding, sorting
 * and filtering. A screen embeds it and says what the rows are.
 */

#include "libcore/report/layout.h"
#include "tui/tui.h"

struct table_view;
struct timeline_view;

struct table_screen {
    const struct binding *bindings;
    /*
     * Takes on the screen's newest data and puts its rows into `view->table`. What they point to
     * has to stay until the next call, which does not come while the view is paused or covered.
     */
    void (*fill)(struct table_view *view);

    /* The rest are optional. */
    void (*destroy)(struct table_view *view); /* frees what the screen holds */
    void (*draw_header)(struct table_view *view, struct canvas *canvas);
    void (*draw_aside)(struct table_view *view, struct canvas *canvas); /* right of the rows */
    void (*drawn)(struct table_view *view);                             /* after each frame */
    void (*open)(struct table_view *view, const void *row);             /* on Enter */
    bool is_log; /* the newest row is the last, and is followed until the user goes up */
};

/* What a flame graph needs to know of a row. A parent weighs at least as much as its children. */
struct flame_rows {
    uint64_t (*weight)(const void *row);
    const char *(*label)(const void *row);
    void (*describe)(struct buffer *out, const void *row); /* the selected one, at more length */
};

struct table_view {
    struct view view;
    const struct table_screen *screen;

    /* The screen's to set. */
    struct table table;
    struct column_list columns;
    struct sort_key sort[2];
    const char *placeholder;        /* shown in place of rows while there are none */
    const struct flame_rows *flame; /* while the tree is to be a flame graph; refill on a change */
    bool hides_aside;
    struct timeline_view *timeline; /* while the rows are to be its tracks */

    struct listing listing;
    struct layout layout; /* of the last frame */
    struct map folds;
    char filter[256];
    size_t selected, top, page_rows;
    int titles_row;
    uint64_t selected_key;
    bool user_chose; /* the selection is a row, and no longer just the first or last place */
    bool stale;
};

void table_view_init(struct table_view *view, const struct table_screen *screen,
                     const struct schema *schema, void *context);
/* There is new data: `fill` is called before the next frame. */
void table_view_update(struct table_view *view);
/* Calls `fill` at once, even when paused: the screen now shows something else. */
void table_view_refill(struct table_view *view);
/* Starts afresh with another kind of row. */
void table_view_switch(struct table_view *view, const struct schema *schema);
void table_view_toggle_fold(struct table_view *view);

/* The selected row's data, or NULL. */
const void *table_view_selected(const struct table_view *view);

static inline struct table_view *table_view_of(struct view *view)
{
    return CONTAINER_OF(view, struct table_view, view);
}
