#pragma once

/* The live list of processes. */

#include "tools/ptop/monitor.h"
#include "tools/ptop/settings.h"
#include "tui/table_view.h"

struct processes_view {
    struct table_view table; /* which has the columns and the order, in place of `settings` */
    struct monitor *monitor;
    struct settings settings;
    struct list_scope *scope;
    struct list_totals totals;
    int64_t refreshes_left; /* before it quits; 0 for no limit */
    struct watch *ticker;

    /* While it is paused, the rows are those of a machine from the history. */
    bool looks_back;
    uint64_t refresh;
    struct machine past;

    /* What an open prompt is about. */
    struct process_label process;
    int amount;
};

/* The monitor and the scope have to outlive it. */
struct view *processes_open(struct monitor *monitor, const struct settings *settings,
                            struct list_scope *scope, int64_t refreshes);

static inline struct processes_view *processes_view_of(struct view *view)
{
    return CONTAINER_OF(view, struct processes_view, table.view);
}

/* The settings, with the columns and order that the user has chosen since. */
const struct settings *processes_settings(struct processes_view *screen);
/* Moves through the history; past its end is the present. */
void processes_step(struct processes_view *screen, int64_t refreshes);

/* keys.c */
extern const struct binding processes_bindings[];
void processes_open_row(struct table_view *view, const void *row);
