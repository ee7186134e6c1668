#pragma once

/*
 * The part of a wait analysis that judges the locks of one process's language runtime. It never
 * waits between its two looks, so ptop can take them at two refreshes.
 */

#include "libcore/instruments/waits/runtime_reader.h"

struct lock_check;

/*
 * The first look, or NULL if there is no runtime to ask. `tid` is any live thread. The reader is
 * used for the second look too, and may be freed in between.
 */
struct lock_check *lock_check_begin(struct runtime_reader *reader, pid_t pid, pid_t tid);
void lock_check_free(struct lock_check *check);

/* Whether a lock is waited for. If not, the check can be finished at once. */
bool lock_check_needs_second_look(const struct lock_check *check);
/*
 * Adds the threads that are stuck on a runtime's lock to `stuck`, with 0 for tasks. Returns whether
 * no wait on a futex is left in doubt.
 */
bool lock_check_finish(struct lock_check *check, pid_list *stuck);

/*
 * Looks for deadlocks among some threads of a process that the unwinder follows, with both looks at
 * once. It may block. Returns an analysis whose findings are all deadlocks, or NULL.
 *
 * A cycle needs no time to prove it. If no member has run from before its lock's owner was read
 * until after all owners were, then there was a moment when each slept on a lock of the next. No
 * member that has a timeout counts, so none of them can end that. An inferred owner stays a guess,
 * which a longer wait would not make certain either.
 */
struct wait_analysis *lock_check_find_deadlocks(struct unwinder *unwinder, pid_t pid,
                                                const pid_list *tids);
