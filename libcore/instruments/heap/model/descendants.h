#pragma once

/* The processes of a command that leaks runs, and what became of each. */

#include "libcore/base/intern.h"
#include "libcore/base/map.h"
#include "libcore/instruments/heap/model/alloc_log.h"
#include "libcore/profile/stack_filter.h"
#include "libcore/record/process.h"

enum descendant_state {
    DESCENDANT_RUNNING,      /* as far as we have heard */
    DESCENDANT_SCANNED,      /* as it exited */
    DESCENDANT_SURVIVED,     /* scanned, but only when the command had ended */
    DESCENDANT_FAILED,       /* its scan has failed */
    DESCENDANT_WITHOUT_HEAP, /* the child of a vfork, which exited without an exec */
    DESCENDANT_KILLED,
    DESCENDANT_UNLOGGED, /* it has exited without calling us */
};

/* A program that a process has executed. */
struct execution {
    const char *path;       /* or only a name; NULL for none */
    bool keeps_environment; /* the variables that load our library */
};

struct descendant {
    struct process_label process; /* one that was never heard from has its parent's name */
    enum descendant_state state;
    bool is_fork;             /* it has not executed a program yet */
    const char *program;      /* the latest in which our library has started, if that is known */
    struct execution pending; /* a program in which our library has not started */
    const char *cause;        /* the obstacle in that one's file, or the error of a failed scan */
    bool is_privileged;       /* that file is setuid or the like */
    int signal;
    struct alloc_log_amount leaked, excluded;
    bool are_leaks_unsure;
};

/* Zero is an empty one. */
struct descendants {
    VEC(struct descendant) items;
    struct map unreaped; /* by pid: the index */
    struct intern_pool texts;
};

void descendants_free(struct descendants *descendants);

/* Finds or adds its entry, and updates its name. The entry is valid until the next call. */
struct descendant *descendants_enter(struct descendants *descendants,
                                     const struct process_label *process);
/* A parent has waited for a child. The signal is 0 if that had exited. */
void descendants_reap(struct descendants *descendants, const struct process_label *parent,
                      pid_t child, int signal);
/* A parent has spawned a child, which may have been heard from already. Its pid may be 0. */
void descendants_spawn(struct descendants *descendants, const struct process_label *child,
                       struct execution execution);

bool descendant_was_scanned(const struct descendant *descendant);
/* Whether it had a heap, and was not scanned. */
bool descendant_is_omitted(const struct descendant *descendant);
/* Whether a pattern matches its name, or the file name of its program. */
bool descendant_is_excluded(const struct descendant *descendant, const pattern_list *patterns);
/*
 * Whether its omission keeps the run from counting as clean. That of a setuid program does not, nor
 * that of a process that was killed, or may have been: scripts do both as a matter of course.
 */
bool descendant_fails_run(const struct descendant *descendant);
