#pragma once

/* sample's pipeline, which collects stacks into a profile, and its full-screen call tree. */

#include "libcore/profile/call_tree.h"
#include "libcore/symbol/symbolizer.h"
#include "tools/common/pipeline.h"

struct stacks_pipeline {
    struct pipeline pipeline;
    struct profile profile;
    struct symbolizer *symbolizer;
    struct buffer notices;                /* a line each */
    const struct tree_shape *first_shape; /* for the view; may be NULL */
};

/* The search may be NULL. */
struct stacks_pipeline *stacks_pipeline_new(const struct debug_search *search);
