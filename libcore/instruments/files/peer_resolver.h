#pragma once

/*
 * Finds in /proc who is at either end of a pipe, and a socket's addresses where the tracer could
 * not. Both are as of shortly after the call, and are left out when looking would take too long.
 */

#include "libcore/base/time_budget.h"
#include "libcore/linux/raw_call.h"
#include "libcore/linux/sockets/sockets.h"
#include "libcore/process/holders.h"
#include "libcore/record/file_call.h"

struct pipe_scan {
    struct holder_index index;
    int64_t began_ns, ended_ns;
};

struct peer_resolver {
    const pid_list *ours;
    struct sockets sockets;
    struct time_budget socket_budget;
    int64_t sockets_read_ns, sockets_changed_ns;

    struct pipe_scan pipes;
    struct worker *scanner; /* while a new scan is under way */
    struct map pipe_texts;  /* by pipe and caller; NULL where nobody was found */
    int64_t executed_ns;
    struct buffer texts[SYSCALL_OPERANDS];
};

/* `ours` are never named as an end. */
void peer_resolver_init(struct peer_resolver *resolver, const pid_list *ours);
/* For every call, in case it changes what is known. */
void peer_resolver_note(struct peer_resolver *resolver, const struct raw_call *raw);
/* What it adds is valid until the next time. */
void peer_resolver_complete(struct peer_resolver *resolver, const struct raw_call *raw,
                            struct file_call *call);
