#pragma once

/* What other instruments may use: what glibc keeps in its mappings, and where threads have their
 * stacks. */

#include "libcore/instruments/vm/model/classify.h"
#include "libcore/instruments/vm/model/glibc.h"

/* Each thread with an address in its stack. It may wait for the process's exec lock. */
void region_scan_list_threads(pid_t pid, thread_stacks *threads);
