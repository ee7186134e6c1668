#pragma once

/*
 * The live source of snapshots. It has the scanner take one at each interval, and a touch-up in
 * between on request. It has no end of its own, and sends snapshots until it is closed.
 */

#include "libcore/instruments/tasks/scanner.h"
#include "libcore/session/source.h"

/* For the `scan` member of a source's request. */
struct scan_source_options {
    struct scan_request *request; /* the owner may change it, but the source sets its kind */
    const struct map *pids;       /* these two are as for scanner_start() */
    const uid_t *user;
    bool is_for_view; /* the first snapshot is hurried, and a refresh goes before a touch-up */
};

extern const struct source_kind scan_source;

/* Call this after changing the request, to get what it now asks for before the next refresh. */
void scan_source_touch_up(struct source *source);
/* Moves the next refresh, when the request's interval has changed by that much. */
void scan_source_postpone(struct source *source, int64_t delay_ns);
