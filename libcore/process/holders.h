#pragma once

/*
 * Who has a file open or locked, and who is whose child. Each table is read when it is first
 * needed, and only from /proc: no file of the targets' is touched, since its mount may be dead.
 */

#include "libcore/base/intern.h"
#include "libcore/linux/proc/procfs.h"

struct open_file {
    pid_t pid;
    int fd;
    size_t previous; /* the index plus 1 of the one before it with the same name, or 0 */
};

/* Zero is one that has read nothing. */
struct holder_index {
    const pid_list *among; /* the only processes whose files count; NULL for all */
    bool has_files;
    bool was_denied; /* some processes' descriptors could not be read */
    VEC(struct open_file) files;
    struct map last_file; /* by the hash of the name: an index plus 1 */
    struct map children;  /* by parent: a child_list */
};

void holder_index_free(struct holder_index *index);

/* Reads the table of open files now. */
void holders_read(struct holder_index *index);

enum file_use { USE_READ, USE_WRITE, USE_ANY };

/* Replaces the list's contents. `name` is as /proc/PID/fd gives it. `note`, unless NULL, has to be
 * in the descriptor's fdinfo. */
void holders_of_file(struct holder_index *index, const char *name, enum file_use use,
                     const char *note, pid_list *pids);

typedef VEC(struct process_id) child_list;
/* The caller reads who is whose child, since stat files can block. */
void holders_note_child(struct holder_index *index, pid_t parent, struct process_id child);
const child_list *holders_children(const struct holder_index *index, pid_t parent);

struct file_lock {
    pid_t pid;       /* who took it; 0 if the kernel does not say */
    bool by_process; /* it belongs to that process, not to an open file */
    bool guess;      /* other locks would fit as well */
    char extent[96]; /* " DEVICE:INODE START END\n", as it also stands in its holder's fdinfo */
};

/* From the text of /proc/locks, the lock that a process waits for, on an inode unless that is 0. */
bool locks_find_blocker(const char *locks, pid_t waiter, uint64_t inode, struct file_lock *lock);
