#pragma once

/*
 * Takes a memory snapshot of a process, pausing it for the copy alone. A helper process does that,
 * so that the target goes on even if we are stopped or killed meanwhile. This belongs on a worker's
 * thread.
 */

#include "libcore/instruments/heap/model/memory_snapshot.h"
#include "libcore/process/target.h"

struct pause_options {
    bool needs_registers; /* of the threads that are not stopped too, if BPF can give them */
    bool is_last_resort;  /* an earlier copy was not of one instant; see hold.h */
};

struct pause_request {
    struct process_label process;
    struct pause_options options;
    range_list allocator_code; /* settled: a thread is let run out of it, if it can */
    range_list skipped;        /* settled: whole pages that are not wanted */
    uint64_t expected_bytes;   /* of the copy */
};

/* Fills an empty memory snapshot, but for its threads' names and descriptors. */
bool pause_take_snapshot(const struct pause_request *request, struct memory_snapshot *snapshot,
                         struct error *error);
/* Words the refusal to copy or to analyse a process for lack of memory, and returns false. */
bool pause_fail_for_room(const struct process_label *process, uint64_t needed_bytes,
                         uint64_t room_bytes, struct error *error);
