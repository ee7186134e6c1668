#pragma once

/* The helper process that arms probes, and arms them again where the kernel drops them. */

#include "libcore/instruments/probe/probing.h"

struct armourer {
    int programs[PROVIDERS]; /* -1 where there is none to attach */
    int disarmings;          /* the map */
    bool has_multi_links;
    pid_t pid;
    int socket;
};

/* Whether one link can have many uprobes, for all the threads of a process. Since Linux 6.10. */
bool armourer_finds_multi_links(void);
enum { ATTACH_UPROBE_MULTI = 48 };

/* Set the first three. It fills in each arm's failure. Stop it on failure too. */
bool armourer_start(struct armourer *armourer, struct arming *arming, struct error *error);
/* Each adds to the list: those that the helper has dealt with since; and those that it has not. */
void armourer_take_gaps(const struct armourer *armourer, gap_list *gaps);
void armourer_list_open_gaps(const struct armourer *armourer, const struct arming *arming,
                             gap_list *gaps);
bool armourer_has_died(const struct armourer *armourer);
void armourer_stop(struct armourer *armourer);
