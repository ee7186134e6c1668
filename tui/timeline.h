#pragma once

/* Draws a table view's rows as tracks along a time axis, with zoom and a cursor. */

#include "libcore/base/clock.h"
#include "tui/table_view.h"

struct track_cell {
    enum style style;
    double height; /* in percent; negative for an empty cell */
    char mark;     /* in place of a bar, or 0 */
};

struct timeline_painter {
    const char *(*label)(const void *row);
    int64_t shortest_cell_ns;
    /* Fills in `width` cells for each line, and says what the selected one has at the cursor. */
    void (*paint)(struct table_view *view, const struct line *lines, size_t count,
                  struct track_cell *cells, struct buffer *description);
};

struct timeline_view {
    const struct timeline_painter *painter;
    int64_t length_ns;
    struct time_span chosen; /* for the owner to set; it is marked unless it is empty */
    struct time_span shown;
    int64_t cursor_ns;
    bool by_cpu;     /* the owner gives a track for each CPU, and not for each thread */
    int left, width; /* of the cells, in the last frame */
};

void timeline_view_init(struct timeline_view *timeline, const struct timeline_painter *painter,
                        int64_t length_ns);
void timeline_draw(struct table_view *view, struct canvas *canvas);

/* Where a cell begins. */
int64_t timeline_time_at(const struct timeline_view *timeline, double cell);
/* The cell that the cursor is in, and its time. */
int timeline_cursor_cell(const struct timeline_view *timeline);
struct time_span timeline_cursor_span(const struct timeline_view *timeline);
/* Moves the cursor by so many cells, and scrolls if need be. */
void timeline_step(struct timeline_view *timeline, int cells);
/* Puts the cursor at a time, and scrolls to it. */
void timeline_reveal(struct timeline_view *timeline, int64_t time_ns);
/* Shows a span with some room on either side. */
void timeline_frame(struct timeline_view *timeline, struct time_span span);
/* Moves the cursor to a column of the screen. */
void timeline_point(struct timeline_view *timeline, int column);
/* The range that a key chooses: '[' and ']' move an end to the cursor; any other, what is shown. */
struct time_span timeline_range_after(const struct timeline_view *timeline, int key,
                                      struct time_span range);

/* For bindings. The first zooms in for '+' and out for any other key. */
void timeline_zoom(struct view *view);
void timeline_switch_tracks(struct view *view);
