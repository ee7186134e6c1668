#pragma once

/* What one waiting thread waits for, and who holds it. */

#include "libcore/collect/holders.h"
#include "libcore/source/thread_probe.h"
#include "libcore/source/why/inquiry.h"

/* The state of one inquiry. */
struct search {
    struct inquiry *inquiry;
    struct task_reader *files;
    struct holder_index index;
    struct buffer locks, mounts;
    pid_t mounts_pid; /* whose `mounts` are */
    bool has_parents;
};

/* Reads the kernel's stacks of the waiters from `first` on, and classifies them by those. */
void evidence_read_stacks(struct search *search, size_t first);
/* Sets a waiter's path, mount and holders. */
void evidence_gather(struct search *search, struct waiter *waiter);
/* Finds the holders of mmap locks, once all the threads that could be are in the graph. */
void evidence_link_mmap_locks(struct search *search);
