#pragma once

/*
 * Takes a still of a process, pausing it for the copy alone. A helper process does that, so that
 * the target goes on even if we are stopped or killed meanwhile. This belongs on a worker's thread.
 */

#include "libcore/collect/target.h"
#include "libcore/data/still.h"

struct pause_request {
    struct process_label process;
    pid_list spared;         /* threads that a stop would harm */
    range_list delicate;     /* settled: code in which a thread had better not be caught */
    range_list skipped;      /* settled: whole pages that are not wanted */
    uint64_t expected_bytes; /* of the copy */
};

void pause_request_free(struct pause_request *request);

/* Fills an empty still, but for its threads' names and descriptors. */
bool pause_take_still(const struct pause_request *request, struct still *still,
                      struct error *error);
