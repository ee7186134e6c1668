#pragma once

/* Gathers the evidence on one waiting thread: the file or lock that it waits for, and its holders.
 */

#include "libcore/instruments/waits/thread_facts.h"
#include "libcore/instruments/waits/wait_analysis.h"
#include "libcore/linux/sockets/socket_peers.h"
#include "libcore/process/holders.h"

typedef VEC(struct process_id) child_list;

/* The state of one wait analysis. */
struct search {
    struct wait_analysis *analysis;
    struct task_reader *files;
    struct holder_index index;
    struct map children; /* by parent: a child_list */
    struct socket_peers sockets;
    struct buffer locks, mounts;
    pid_t mounts_pid; /* whose `mounts` are */
    bool has_parents;
};

void search_free(struct search *search);

/* Adds a waiter for each thread of these processes, with only its facts. */
void evidence_add_threads(struct search *search, const pid_list *pids);
/* The same for threads whose facts have been read. Each process's main thread comes first. */
void evidence_add_waiters(struct search *search, const facts_list *threads);
/* Reads the kernel's stacks of the waiters from `first` on, and classifies them by those. */
void evidence_read_stacks(struct search *search, size_t first);
/* Sets a waiter's path, mount and holders. */
void evidence_gather(struct search *search, struct waiter *waiter);
/* Adds these processes, but not its own, to a waiter's holders. */
void evidence_add_holders(struct waiter *waiter, const pid_list *pids, bool guess);
/* Finds the holders of mmap locks, once all the threads that could be are in the graph. */
void evidence_link_mmap_locks(struct search *search);
