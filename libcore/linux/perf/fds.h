#pragma once

/*
 * The descriptors of perf events, in any number: each thread of a target takes one for each CPU.
 *
 * RLIMIT_NOFILE bounds one descriptor table, and not a process. So when ours fills up, the events
 * move to a holder: a thread that has a table of its own, and otherwise sleeps.
 */

#include "libcore/base/vec.h"

struct perf_fd {
    int fd;
    unsigned flags; /* the owner's */
};

typedef VEC(struct perf_fd) perf_fd_list;

/* Zero is an empty set. */
struct perf_fds {
    VEC(struct fd_holder *) holders;
    perf_fd_list recent; /* those that are still in our own table */
};

void perf_fds_close(struct perf_fds *set);

/* Takes over the descriptor, whose number means nothing afterwards. */
void perf_fds_add(struct perf_fds *set, struct perf_fd event);
/* After a series of those: leaves most of our table to other files. */
void perf_fds_make_room(struct perf_fds *set);

/*
 * Calls `visit` for each, in the order of adding, and closes those for which it returns false. It
 * may run on a holder's thread while the caller waits, so it must use no other descriptor.
 */
typedef bool perf_fd_visitor(void *context, struct perf_fd event);
void perf_fds_visit(struct perf_fds *set, perf_fd_visitor *visit, void *context);
