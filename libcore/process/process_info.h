#pragma once

/* Reads the facts for a report's header: program, sizes, kernel. Never arguments or environment. */

#include <sys/types.h>

#include "libcore/record/stack.h"

/* `tid` is any live thread. What cannot be read is left as it was. */
void process_info_read(struct process_info *info, pid_t tid);
/* Only the sizes, which wait for no lock. */
void process_info_read_memory(struct process_info *info, pid_t tid);
