#pragma once

/* The pipeline and the live screen of what a process under mallocdebug allocates. */

#include "libcore/instruments/heap/model/sites.h"
#include "tools/common/pipeline.h"

struct allocations_pipeline {
    struct pipeline pipeline;
    struct allocations allocations;
};

struct allocations_pipeline *allocations_pipeline_new(void);
