#pragma once

/* Keeps a machine up to date, with its history, from a live or replayed source of snapshots. */

#include "libcore/instruments/tasks/history.h"
#include "libcore/instruments/tasks/scan_source.h"
#include "libcore/session/replay.h"
#include "tools/ptop/recording.h"

enum monitor_change {
    MONITOR_WILL_CHANGE, /* pointers into the machine are about to go stale */
    MONITOR_TOUCHED_UP,
    MONITOR_REFRESHED,
    MONITOR_FAILURE, /* the recording has stopped, or the replay has ended; see `failure` */
};

/* Set the first group of members and zero the rest. It must not move. */
struct monitor {
    struct loop *loop;
    const char *record_path, *replay_path;
    struct list_scope *scope;
    bool is_live_view; /* the first frame is hurried, and a history is kept */
    bool survives_shortages;
    bool keeps_shortage;         /* another tool's view is open, and needs the note */
    struct scan_request request; /* what is wanted; the source sets its kind */
    void (*tell)(void *listener, enum monitor_change change);
    void *listener;

    struct machine machine;
    struct history history;
    struct error failure;
    int64_t refreshed_ns; /* when the last refresh came */

    struct scan_source_options scan_source_options;
    struct source_request source_request;
    struct source *source;
    struct recording *recording;
};

bool monitor_start(struct monitor *monitor, struct error *error);
/* Forgets that there was a shortage, unless the run is to end of it or a view needs to know. */
void monitor_clear_shortage(const struct monitor *monitor);
/* Call after changing the request, to have what it now asks for before the next refresh. */
void monitor_touch_up(struct monitor *monitor);
void monitor_set_interval(struct monitor *monitor, int64_t interval_ns);
/* Fails if the recording is not whole. */
bool monitor_stop(struct monitor *monitor, bool spares_old, struct error *error);
