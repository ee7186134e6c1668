#pragma once

/*
 * Runs the helper process that attaches the probes and holds their descriptors.
 *
 * Attaching a uprobe takes the mmap lock of each process that maps the file, and can wait beyond
 * SIGKILL, so the tool never does it itself. The helper exits, and so detaches everything, when its
 * socket closes.
 *
 * The kernel drops a process's probes when the thread that they were attached by goes away, and its
 * perf events at a privileged exec. The BPF program notes each case in a map. The helper polls that
 * map, attaches again, and sends the tool a gap to report.
 */

#include "libcore/instruments/probe/probing.h"

struct probe_attacher {
    int programs[PROVIDERS]; /* -1 where there is none to attach */
    int detachments;         /* the map */
    bool has_multi_links;
    pid_t pid;
    int socket;
};

/* Whether one link can have many uprobes, for all the threads of a process. Since Linux 6.10. */
bool probe_attacher_finds_multi_links(void);
enum { ATTACH_UPROBE_MULTI = 48 };

/* Set all but `pid` and `socket`. It fills in each site's `failure`. Stop it on failure too. */
bool probe_attacher_start(struct probe_attacher *attacher, struct attach_plan *attach,
                          struct error *error);
/* Adds the gaps that the helper has handled since the last call, and at the end those pending. */
void probe_attacher_take_gaps(const struct probe_attacher *attacher,
                              const struct attach_plan *attach, bool is_last, gap_list *gaps);
bool probe_attacher_has_died(const struct probe_attacher *attacher);
void probe_attacher_stop(struct probe_attacher *attacher);
