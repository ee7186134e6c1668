#pragma once

/* Reads the limits, state and members of control groups, of either version, in /sys/fs/cgroup. */

#include <sys/types.h>

#include "libcore/base/error.h"
#include "libcore/record/process.h"
#include "libcore/record/snapshot.h"

enum { CGROUP_PATH_SIZE = 512 };

/* From a cgroup file of /proc, the group that says most about the process. Changes `text`. */
const char *cgroup_main_path(char *text);

/* Adds our own tightest limits, and the use that counts against them, to the open system entry. */
void cgroup_read_own_limits(struct buffer *out);

struct cgroup_memory_limit {
    uint64_t limit_bytes;
    uint64_t free_bytes; /* below the limit, with the cache of files given up */
};

typedef VEC(struct cgroup_memory_limit) cgroup_memory_limits;

/* Appends that of each group above a process that has one. */
void cgroup_read_memory_limits(pid_t pid, cgroup_memory_limits *limits);

struct cgroup_state {
    char path[CGROUP_PATH_SIZE];
    bool frozen;
    uint64_t throttled_periods; /* of the nearest group that limits its CPU time */
};

struct cgroup_state cgroup_read_state(pid_t pid);

/* A group of version 2, from its directory or its path in /proc/PID/cgroup. To be freed. */
char *cgroup_find_directory(const char *name, struct error *error);
/* Appends the processes in that directory's group, and in those below it. */
void cgroup_add_members(const char *directory, pid_list *pids);
