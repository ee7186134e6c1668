#pragma once

/*
 * Tracks which file each descriptor and the working directory refer to, from a process's calls
 * alone. It serves a tracer that is told only numbers. Whatever is in doubt is forgotten.
 */

#include "libcore/base/map.h"
#include "libcore/linux/raw_call.h"

/* A path that descriptors share, and that follows its file through renames. */
struct file_name {
    struct call_path path;
    unsigned references;
    struct name_pool *pool;
};

/* Zero is an empty one. It lasts as long as the process. */
struct name_pool {
    struct map by_text; /* by hash: those that are still in their directories */
    struct map counts;  /* by hash of a directory: how many of those lie below it */
};

struct file_name *file_name_hold(struct file_name *name);
void file_name_release(struct file_name *name);

/* One thread's view. Its parts may be shared with other threads and processes. */
struct descriptors {
    struct name_pool *pool;
    struct descriptor_table *files, *directory;
};

struct descriptors descriptors_new(struct name_pool *pool);
/* For a task that is started with these flags of clone. */
struct descriptors descriptors_inherit(const struct descriptors *parent, uint64_t flags);
void descriptors_free(struct descriptors *view);
void descriptors_forget_all(struct descriptors *view);

/* In these, AT_FDCWD is the working directory. NULL if it is unknown. */
struct file_name *descriptors_get(const struct descriptors *view, int fd);
/* Whether it has been set, if only to a path without a text. */
bool descriptors_has(const struct descriptors *view, int fd);
void descriptors_set(struct descriptors *view, int fd, struct call_path path, bool closes_on_exec);
void descriptors_forget(struct descriptors *view, int fd);
/* Whether the two threads share the table that has this descriptor. */
bool descriptors_share(const struct descriptors *a, const struct descriptors *b, int fd);

/* Whether a call may make a descriptor that is open stand for something else, or for nothing. */
bool descriptors_are_changed_by(struct syscall_id id, const uint64_t *arguments, int fd);
/* What closes, closes at the entry: another thread may get the number before the call returns. */
void descriptors_enter(struct descriptors *view, struct syscall_id id, const uint64_t *arguments);
void descriptors_exit(struct descriptors *view, const struct raw_call *call);
