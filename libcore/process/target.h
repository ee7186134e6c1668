#pragma once

/* The processes that a tool is pointed at. Opening one never stops it. */

#include "libcore/base/buffer.h"
#include "libcore/base/error.h"
#include "libcore/base/vec.h"
#include "libcore/linux/proc/process_checks.h"
#include "libcore/linux/proc/reader.h"
#include "libcore/process/lookup.h"
#include "libcore/record/process.h"

struct target {
    struct process_label process;
    int pidfd; /* readable once the process has exited */
    bool launched;
    int gate; /* a launched one waits on this socket before it runs its command; otherwise -1 */
};

/* Zero is an empty list. */
struct target_list {
    VEC(struct target) items;
};

/* A launched target that was not released exits without running its command. */
void targets_close(struct target_list *targets);
#define AUTO_TARGETS CLEANUP(targets_close)

/* Adds this very process, or whichever has the pid if `start_ticks` is 0. */
bool targets_open(struct target_list *targets, struct process_id id, struct error *error);

/* Adds those that are still there. Fails if none is. */
bool targets_open_all(struct target_list *targets, const struct process_labels *processes,
                      struct error *error);
/* Adds the one process with a pid or a name. */
bool targets_find(struct target_list *targets, const char *pid_or_name, struct error *error);

/* Raises our limit on descriptors as far as we may. Launched commands get the one that we had. */
void targets_raise_descriptor_limit(void);

/* Appends the path of the program that a shell would run. */
bool command_find(const char *name, struct buffer *path, struct error *error);

/* Replaces a script's path with its interpreter's; with `skips_env`, with what env is to find. */
void command_skip_scripts(struct buffer *path, bool skips_env);
/* The path of the program that a command will come to run, past scripts and wrappers like nice. */
bool command_find_program(char *const *argv, struct buffer *path, struct error *error);

/* Adds a child that will run `argv` once released. `quiet` gives it /dev/null for its streams. */
bool targets_launch(struct target_list *targets, char *const *argv, bool quiet,
                    struct error *error);
void target_release(struct target *target);
/* The same, and waits a moment for its exec. */
void target_start(struct target *target);
/* A launched target's status as a shell would give it, or -1 if it has not exited. */
int target_exit_status(const struct target *target);
