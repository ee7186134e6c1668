#pragma once

/* The state that perf.c, which opens the events, shares with drain.c, which reads their records. */

#include "libcore/base/map.h"
#include "libcore/linux/perf/fds.h"
#include "libcore/linux/perf/perf.h"
#include "libcore/linux/perf/rings.h"

enum { MAX_RECORD_SIZE = 65536 };

struct uprobe {
    unsigned tag;
    int fd;
    uint64_t offset;
};

/* Each thread has an event for each CPU, and those of one CPU share its ring. */
struct perf {
    struct perf_event_attr attributes;
    bool has_opened_event; /* an event has been opened with them */
    struct perf_rings rings;
    struct perf_fds fds;
    struct perf_totals closed; /* of the events that are no more */
    int cgroup_fd;             /* or -1 */
    cpu_list new_cpus;
    VEC(struct perf_tracepoint) tracepoints;
    bool are_tracepoints_on;
    VEC(struct uprobe) uprobes;
    struct map tags;      /* by event id */
    unsigned uprobe_tags; /* a bit for each; their events are on no thread, and may share a tag */
    uint64_t reported_lost;
    struct map event_ids;       /* by thread, tag and CPU: the one event whose samples count */
    struct perf_copier *copier; /* NULL until there is a copy plan */
    bool has_tried_copier;
    size_t extra_events; /* how many threads have got some */
    uint64_t spare[MAX_RECORD_SIZE / sizeof(uint64_t)];
};
