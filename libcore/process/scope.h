#pragma once

/* Which processes to trace, beyond the targets that were opened and their descendants. */

#include <limits.h>

#include "libcore/base/vec.h"
#include "libcore/record/process.h"

enum { KERNEL_NAME_LENGTH = 15, MAX_SCOPE_NAMES = 32 };

struct name_pattern {
    char text[NAME_MAX + 1];
    bool partial;  /* a name that contains it counts */
    bool excludes; /* what matches is left out */
};

/* Zero adds nothing, and leaves out only the readers of stdout. */
struct scope {
    bool everything;
    const char *cgroup; /* the path of its directory, or NULL */
    VEC(struct name_pattern) names;
    pid_list excluded;
    bool includes_output_readers;
    int output_fd; /* whose readers are left out, if not stdout's */
};

/* Whether processes can join it that descend from no target, so that it never ends by itself. */
bool scope_is_open(const struct scope *scope);
bool scope_excludes(const struct scope *scope, pid_t pid, const char *process_name);

/* Against a process's short name, of which the kernel keeps only the start. */
bool name_pattern_matches(const struct name_pattern *pattern, const char *process_name);
