#pragma once

/*
 * Takes snapshots of the machine, at a cost that follows what has changed.
 *
 * Every refresh reads each process's CPU clock, which is a call and no file. Only a process that
 * has run, or is on the screen, has its files read; the others take turns, so that nothing lags by
 * more than 15 s. /proc is listed only when the new pids cannot be told otherwise.
 */

#include <sys/types.h>

#include "libcore/base/buffer.h"
#include "libcore/base/job.h"
#include "libcore/base/map.h"

/* What is read only when a column asks for it. */
enum need {
    NEED_THREADS = 1 << 0,
    NEED_SWAP = 1 << 1,
    NEED_PSS = 1 << 2,
    NEED_REGIONS = 1 << 3,
    NEED_DESCRIPTORS = 1 << 4,
    NEED_IO = 1 << 5,
    NEED_SCHEDULE = 1 << 6,
    NEED_CGROUP = 1 << 7,
    NEED_RESIDENT = 1 << 8, /* only in `needs_of_all`: at each refresh, not in turns */
    /* These hold the process's mmap lock for as long as it takes to walk its mappings. */
    NEEDS_WALK = NEED_PSS | NEED_REGIONS,
};

enum scan_kind {
    SCAN_FIRST_FRAME, /* a refresh of only what a first frame needs */
    SCAN_REFRESH,     /* begins a new interval */
    SCAN_TOUCH_UP,    /* reads what is due, within the present interval */
};

enum { MAX_VISIBLE = 256 };

struct scan_request {
    enum scan_kind kind;
    unsigned needs;
    unsigned needs_of_all; /* the rest of NEEDS_WALK is only for those in `visible` */
    int64_t interval_ns;
    bool priming;     /* see SYSTEM_PRIMING */
    bool all_visible; /* every process counts as on the screen */
    size_t visible_count;
    pid_t visible[MAX_VISIBLE];
};

/*
 * Each result is a struct buffer, for scan_result_free(). What is needed is read only for the
 * processes in `pids`, if there are any, and of `user`, unless that is NULL. Both are copied.
 */
struct job *scanner_start(struct loop *loop, const struct map *pids, const uid_t *user,
                          void (*receive)(void *owner, void *snapshot), void *owner);
void scan_result_free(void *snapshot);
