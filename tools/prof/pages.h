#pragma once

/* The state of prof's browser, which browser.c and tracks.c share. */

#include "libcore/profile/report/report.h"
#include "tools/common/tree_browser.h"
#include "tools/prof/browser.h"
#include "tui/timeline.h"

/* The numbers are positions in the row of tabs. The last page has no tab. */
enum page {
    PAGE_FUNCTIONS = 0,
    PAGE_DRILL = 1,
    PAGE_CPUS = 2,
    PAGE_CALLS = 3,
    PAGE_FLAME = 4,
    PAGE_TIMELINE = 5,
    PAGE_AROUND = 6
};

struct prof_browser {
    struct tree_browser browser;
    struct loaded_profile *loaded;
    enum page page;
    struct levels first_levels;
    const struct function *centre;
    bool merges_threads;

    struct profile profile; /* kept until another range or split is asked for */
    struct sample_range range;
    bool splits_cpus;
    struct prof_report report;
    struct timeline timeline;
    struct timeline_view axis;
};

static inline struct prof_browser *prof_browser_of(struct view *view)
{
    return CONTAINER_OF(tree_browser_of(view), struct prof_browser, browser);
}

/* The timeline's page. */
extern const struct timeline_painter track_painter;
void tracks_fill(struct prof_browser *screen);
void tracks_choose_range(struct view *view);
