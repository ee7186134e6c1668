#pragma once

/* Keeps a code map of a live process, and announces each module. It belongs to a worker's thread.
 */

#include "libcore/collect/target.h"
#include "libcore/data/event.h"
#include "libcore/symbol/code_map.h"

struct code_tracker {
    struct process_label process;
    struct event_sink sink;
    struct reader reader;
    struct code_map map;
};

void code_tracker_init(struct code_tracker *tracker, const struct process_label *process,
                       struct event_sink sink);
void code_tracker_free(struct code_tracker *tracker);

/* Fails if reading the process's memory would block. */
bool code_tracker_check_access(struct code_tracker *tracker, struct error *error);
/* Takes in all the code that is mapped now. */
bool code_tracker_read_maps(struct code_tracker *tracker, struct error *error);
/* Takes in one executable region. `tid` is any live thread. */
void code_tracker_add(struct code_tracker *tracker, pid_t tid, const struct region *region);
/* Whether the code at an address is 32-bit. */
bool code_tracker_is_compat(const struct code_tracker *tracker, uint64_t address);

/* For other processes, which have ranges of their own and share the tracker's modules. */
struct code_module *code_tracker_module(struct code_tracker *tracker, pid_t tid,
                                        const struct region *region);
struct read_result code_tracker_read_process(struct code_tracker *tracker, pid_t pid,
                                             struct code_map *ranges);
