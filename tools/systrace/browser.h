#pragma once

/* systrace's view has a page each for a timeline, the events and the tables, all of one range. */

#include "libcore/instruments/sched/report/report.h"
#include "tui/timeline.h"

enum page { PAGE_TIMELINE = SECTIONS, PAGE_EVENTS };

/* A thread's or a CPU's. */
struct sched_track {
    const struct trace_index *trace;
    const struct lane *lane;
    uint32_t thread, cpu;
};

struct sched_browser {
    struct table_view table;
    struct excerpt excerpt;
    unsigned page; /* a section, or an enum page */

    struct summary summary;
    bool has_summary; /* of the excerpt as it is */
    struct critical_path path;
    tally_list events;
    bool lacks_events; /* there are more than the page holds */

    struct timeline_view axis;
    VEC(struct sched_track) tracks;
    /* It stays selected while the cursor and the track do. */
    const struct slice *chosen;
    int64_t chosen_ns;
    const struct lane *chosen_lane;
    const struct slice *found; /* by the latest search */
    char search_text[256];
};

static inline struct sched_browser *sched_browser_of(struct view *view)
{
    return CONTAINER_OF(table_view_of(view), struct sched_browser, table);
}

/* The excerpt is copied; its trace index has to outlive the view. `start` and `path` may be NULL.
 */
struct view *sched_browser_open(const struct excerpt *excerpt, const struct slice *start,
                                const struct critical_path *path);
void sched_browser_set_page(struct sched_browser *screen, unsigned page);
/* The page of a tab's key; for any other key, the one after `page`. */
unsigned sched_page_for(int key, unsigned page);

extern const struct binding sched_table_bindings[], sched_track_bindings[];
void sched_open_row(struct table_view *view, const void *row);

extern const struct schema sched_track_schema;
extern const struct timeline_painter sched_painter;

void sched_tracks_fill(struct sched_browser *screen);
void sched_tracks_draw_legend(struct canvas *canvas);
/* What is at the cursor in the selected track, or NULL. */
const struct slice *sched_tracks_selected(const struct sched_browser *screen);
/* Turns to the timeline, and selects a slice with the cursor at a time. */
void sched_tracks_go_to(struct sched_browser *screen, const struct slice *slice, int64_t time_ns);
/* The same, and zooms to fit it. */
void sched_tracks_frame(struct sched_browser *screen, const struct slice *slice);
/* Selects the track's next slice for the key 'n', and otherwise its previous one. */
void sched_tracks_step(struct view *view);
