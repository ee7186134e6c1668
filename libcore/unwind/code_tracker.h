#pragma once

/*
 * Opens the files of code that live processes map, each once, and announces them as modules. Each
 * process has a code map of its own for its ranges. It belongs to a worker's thread.
 */

#include "libcore/process/target.h"
#include "libcore/record/event.h"
#include "libcore/unwind/code_map.h"

struct code_tracker {
    struct event_sink sink;
    struct reader reader;
    struct code_map modules; /* without ranges */
    bool skips_debug_files;
};

void code_tracker_init(struct code_tracker *tracker, struct event_sink sink);
void code_tracker_free(struct code_tracker *tracker);

/* Says whether reading a process's memory would block. */
struct read_result code_tracker_check_access(struct code_tracker *tracker, pid_t pid);
/* Takes in all the code that is mapped now. */
struct read_result code_tracker_read_maps(struct code_tracker *tracker, pid_t pid,
                                          struct code_map *ranges);
/* Takes in one executable region. `tid` is any live thread. */
void code_tracker_add(struct code_tracker *tracker, pid_t pid, pid_t tid,
                      const struct region *region, struct code_map *ranges);

/* Each gives a descriptor or -1, and announces no module. */
int code_tracker_open(struct code_tracker *tracker, pid_t tid, const struct region *region);
int code_tracker_open_debug_file(struct code_tracker *tracker, pid_t tid, const struct image *image,
                                 const char *image_path);

/*
 * Announces the file in which a JIT compiler names its code, if there is one that can be trusted.
 */
struct jit_search {
    struct process_id process;
    pid_t inner_pid; /* as it knows itself; 0 until the first search */
    uid_t owner;
    bool is_found;
};

void code_tracker_find_jit_map(struct code_tracker *tracker, struct jit_search *search);
