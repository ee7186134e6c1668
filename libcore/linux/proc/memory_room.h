#pragma once

/* Keeps a large allocation of ours, such as a copy of a heap, from bringing on the OOM killer. */

#include <sys/types.h>

#include "libcore/base/macros.h"

/*
 * How much more a process can take, by the machine's memory and by each cgroup above it, and still
 * leave a margin for the others there. With memory.oom.group, running out would kill them all.
 */
uint64_t memory_room_bytes(pid_t pid);

/* Sets our oom_score_adj, if we may. */
void oom_score_set(const char *score);
/*
 * Makes this process, and the children that it starts, the OOM killer's first choice, until each
 * call has been undone.
 */
void oom_score_raise(void);
void oom_score_restore(void);
/* In a child that holds none of that memory any more. */
void oom_score_restore_in_child(void);
