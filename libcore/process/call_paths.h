#pragma once

/* Reads the paths of the system call that a thread is in, from /proc and the thread's memory. */

#include "libcore/linux/proc/remote_memory.h"
#include "libcore/linux/raw_call.h"

/*
 * Where a descriptor, or AT_FDCWD, leads, from the process's own root. It has no text if that is
 * unknown, and borrows from `out`. No file is touched.
 */
struct call_path call_paths_of_descriptor(pid_t tid, int fd, struct buffer *out);

/* The same for a descriptor whose link has been read. Changes `link`. */
struct call_path call_paths_of_link(pid_t tid, int fd, char *link, struct buffer *out);

/* Zero is an empty one. */
struct call_paths {
    struct {
        struct buffer base_text, name_text, joined;
        struct call_path base;
        struct given_name name;
    } operands[SYSCALL_OPERANDS];
    char detail[MAX_DETAIL_SIZE];
    size_t detail_size;
};

void call_paths_free(struct call_paths *paths);
/* Reads the names and descriptors in the arguments, and keeps them for call_paths_apply(). */
void call_paths_read(struct call_paths *paths, pid_t tid, struct syscall_id id,
                     const uint64_t *arguments, struct memory_source memory);
/* Gives a call its paths and its detail, which it borrows. Its result has to be set. */
void call_paths_apply(struct call_paths *paths, struct raw_call *call);
