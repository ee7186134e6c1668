#pragma once

/* Finds /tmp/perf-PID.map, the file in which a JIT compiler names its code. */

#include "libcore/linux/proc/reader.h"
#include "libcore/record/process.h"

/* Zero is one that has not begun. It remembers what can be read only while the process lives. */
struct jit_search {
    pid_t inner_pid; /* as the process knows itself */
    uid_t owner;
    uint64_t start_ticks;
    bool is_found;
};

/* A descriptor, the first time that there is a file which can be trusted. Otherwise -1. */
int jit_map_open(struct reader *reader, struct process_id process, struct jit_search *search);
