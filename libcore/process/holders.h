#pragma once

/*
 * Which processes have a file open or locked, and so who has the other end of a pipe or a socket.
 * The index is built from every process's descriptor list when it is first needed.
 */

#include "libcore/base/map.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/descriptor_list.h"

struct held_file {
    pid_t pid;
    int fd;
    size_t previous; /* the index plus 1 of the one before it with the same name, or 0 */
};

/* Zero is one that has read nothing. */
struct holder_index {
    const pid_list *among; /* the only processes whose files count; NULL for all */
    bool has_files;
    bool was_denied; /* some processes' descriptors could not be read */
    VEC(struct held_file) files;
    struct map last_file; /* by the hash of the name: an index plus 1 */
};

void holder_index_free(struct holder_index *index);

/* Reads the table of open files now. */
void holders_read(struct holder_index *index);

/* Replaces the list's contents. `name` is as /proc/PID/fd gives it. `line`, unless NULL, has to be
 * in the descriptor's fdinfo. */
void holders_of_file(struct holder_index *index, const char *name, enum file_use use,
                     const char *line, pid_list *pids);

struct file_lock {
    pid_t pid;       /* who took it; 0 if the kernel does not say */
    bool by_process; /* it belongs to that process, not to an open file */
    bool guess;      /* other locks would fit as well */
    char extent[96]; /* " DEVICE:INODE START END\n", as it also stands in its holder's fdinfo */
};

/* From the text of /proc/locks, the lock that a process waits for, on an inode unless that is 0. */
bool locks_find_blocker(const char *locks, pid_t waiter, uint64_t inode, struct file_lock *lock);
