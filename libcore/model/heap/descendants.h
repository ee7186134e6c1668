#pragma once

/* The processes of a command that leaks runs, and what became of each. */

#include "libcore/base/map.h"
#include "libcore/data/ledger.h"
#include "libcore/data/process.h"

enum descendant_state {
    DESCENDANT_RUNNING,      /* as far as we have heard */
    DESCENDANT_SCANNED,      /* as it exited */
    DESCENDANT_SURVIVED,     /* scanned, but only when the command had ended */
    DESCENDANT_EXPLAINED,    /* not scanned, and a note has said why */
    DESCENDANT_WITHOUT_HEAP, /* the child of a vfork, which exited without an exec */
    DESCENDANT_KILLED,
    DESCENDANT_UNLOGGED, /* it has exited without a word */
};

struct descendant {
    struct process_label process; /* one that was never heard from has its parent's name */
    enum descendant_state state;
    bool is_fork; /* it has not executed a program yet */
    int signal;
    struct ledger_amount leaked;
    bool are_leaks_unsure;
};

/* Zero is an empty one. */
struct descendants {
    VEC(struct descendant) items;
    struct map unreaped; /* by pid: the index */
};

void descendants_free(struct descendants *descendants);

/* Its entry, which is added if need be, with the name that it has now. Valid until the next call.
 */
struct descendant *descendants_enter(struct descendants *descendants,
                                     const struct process_label *process);
/* A parent has waited for a child. The signal is 0 if that had exited. */
void descendants_reap(struct descendants *descendants, const struct process_label *parent,
                      pid_t child, int signal);
