#pragma once

/* Reads and classifies the regions of a process, on a worker's thread. The target never stops. */

#include "libcore/base/errand.h"
#include "libcore/base/error.h"
#include "libcore/model/region_types.h"

struct survey {
    struct error error; /* if it has a kind, nothing below is set */
    struct process_label process;
    int64_t time_ns, cost_ns; /* since 1970, and how long the reading took */
    char program[4096];       /* empty if unknown */
    uint64_t page_size;
    struct region_map map;
    struct region_summary summary;
};

void survey_free(void *survey);

/* Each errand_ask(), with no request, brings one survey. */
struct errand *surveyor_start(struct loop *loop, const struct process_label *process,
                              void (*receive)(void *owner, void *survey), void *owner);
