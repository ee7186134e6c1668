#pragma once

/* Whether a process is still there, and the errors for one that is gone or cannot be read. */

#include "libcore/base/error.h"
#include "libcore/linux/proc/reader.h"
#include "libcore/record/process.h"

bool pidfd_has_exited(int pidfd);
/* Whether the pid still belongs to this process. It reads /proc. */
bool process_is_present(struct process_id id);

/* These word a failure the same way for every tool, and return false. */
bool process_fail_gone(const struct process_label *process, struct error *error);
bool process_fail_zombie(const struct task_stat *stat, struct error *error);
bool process_fail_read(const struct process_label *process, const char *what,
                       const struct read_result *result, struct error *error);
