#pragma once

/*
 * Goes through some processes and all their descendants, each once, a generation at a time.
 *
 * The children of a generation are listed only after all of it has been visited. So if the caller
 * attaches to each process in a way that its new children inherit, none falls between the two.
 */

#include "libcore/base/map.h"
#include "libcore/record/process.h"

/* Zero is one without roots. */
struct process_walk {
    pid_list generation;
    size_t next;
    unsigned depth; /* of that generation; the roots have 0 */
    struct map seen;
    bool lacks_children; /* this kernel's /proc does not list them */
};

void process_walk_free(struct process_walk *walk);
#define AUTO_WALK CLEANUP(process_walk_free)

/* Both come before the first step. Of the two, the earlier counts. One that is excluded hides its
 * descendants too. */
void process_walk_add(struct process_walk *walk, pid_t root);
void process_walk_exclude(struct process_walk *walk, pid_t pid);

/* The next process, or 0 at the end. */
pid_t process_walk_next(struct process_walk *walk);
/* Leaves out the descendants of the process that was given last. */
void process_walk_prune(struct process_walk *walk);
/* Whether the next step will list children. */
static inline bool process_walk_ends_generation(const struct process_walk *walk)
{
    return walk->next == walk->generation.count;
}
