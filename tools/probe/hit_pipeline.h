#pragma once

/* probe's pipeline: it pairs hits, tests the condition, and then groups, counts or prints them. */

#include "libcore/instruments/probe/model/condition.h"
#include "libcore/instruments/probe/report/groups.h"
#include "libcore/profile/named_stacks.h"
#include "libcore/profile/naming/stack_interner.h"
#include "tools/common/pipeline.h"

#define GUESSED_SIGN_NOTICE                                                                        \
    "a register just below 2^32 was taken for a negative int; if it has 64 bits, use hex()"

struct hit_pipeline {
    struct pipeline pipeline;

    /* The owner sets these. */
    const struct condition *condition;
    struct group_table *groups; /* or NULL */
    struct grouping *grouping;
    void (*print)(void *context, const struct paired_hit *paired); /* optional */
    void *context;

    struct pairing pairing;
    struct named_stacks stacks;
    struct symbolizer *symbolizer;
    struct stack_interner *interner;
    VEC(struct frame) shown_frames;
    VEC(uint64_t) waiting_stacks; /* for the hits that are to come */
    int64_t began_ns, latest_ns;
    uint64_t cost_ns;
    warning_list warnings; /* the source's notices, and ours */
    bool has_guessed;      /* GUESSED_SIGN_NOTICE is among them */
};

/* Free it with pipeline_release(). The arguments have to outlive it; `counts` may be NULL. */
struct hit_pipeline *hit_pipeline_new(const struct probe_options *options,
                                      const struct debug_search *search,
                                      struct call_counts *counts);
