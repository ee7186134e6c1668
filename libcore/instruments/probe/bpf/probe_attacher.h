#pragma once

/* The helper process that arms probes, and arms them again where the kernel drops them. */

#include "libcore/instruments/probe/probing.h"

struct probe_attacher {
    int programs[PROVIDERS]; /* -1 where there is none to attach */
    int disarmings;          /* the map */
    bool has_multi_links;
    pid_t pid;
    int socket;
};

/* Whether one link can have many uprobes, for all the threads of a process. Since Linux 6.10. */
bool probe_attacher_finds_multi_links(void);
enum { ATTACH_UPROBE_MULTI = 48 };

/* Set the first three. It fills in each arm's failure. Stop it on failure too. */
bool probe_attacher_start(struct probe_attacher *attacher, struct arming *arming,
                          struct error *error);
/* Each adds to the list: those that the helper has dealt with since; and those that it has not. */
void probe_attacher_take_gaps(const struct probe_attacher *attacher, gap_list *gaps);
void probe_attacher_list_open_gaps(const struct probe_attacher *attacher,
                                   const struct arming *arming, gap_list *gaps);
bool probe_attacher_has_died(const struct probe_attacher *attacher);
void probe_attacher_stop(struct probe_attacher *attacher);
