#pragma once

/* Finds the processes that a pid or a name on the command line stands for. */

#include "libcore/base/error.h"
#include "libcore/base/vec.h"
#include "libcore/record/process.h"

/* Zero is an empty list. */
struct process_labels {
    VEC(struct process_label) items;
    bool are_partial; /* the last name that was looked for is only a part of theirs */
};

void process_labels_free(struct process_labels *labels);

bool target_is_name(const char *pid_or_name);

/*
 * Adds the process with a pid, or the processes with a name. Where no name is equal, those that
 * contain it count. A pid's start time is left 0: nothing that can block is read for it.
 * Unless `several` is set, more than one is an error that lists them.
 */
bool processes_find(struct process_labels *found, const char *pid_or_name, bool several,
                    struct error *error);
