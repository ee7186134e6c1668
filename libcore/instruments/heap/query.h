#pragma once

/* Asks the allocation log of a live process for blocks, on a worker's thread. */

#include "libcore/base/job.h"
#include "libcore/instruments/heap/alloc_log_reader.h"
#include "libcore/instruments/heap/model/lifetimes.h"

enum { MAX_LISTED_BLOCKS = 100000 };

struct alloc_log_query {
    /* Asks for all the blocks that have ever been within `margin` bytes of an address. */
    uint64_t address, margin;
    /* Or, unless this is empty, for live blocks: by site, how many of its first ones to skip. */
    struct map sites;
};

struct alloc_log_answer {
    struct error error;
    struct alloc_log_reader *reader;
    lifetime_list lifetimes;
    block_list blocks;
    uint64_t block_count; /* with those beyond MAX_LISTED_BLOCKS */
};

void alloc_log_answer_free(void *answer);

/* Takes over the query's map. Each job_ask(), with no request, brings one answer. */
struct job *alloc_log_query_start(struct loop *loop, const struct process_label *process,
                                  struct alloc_log_query query,
                                  void (*receive)(void *owner, void *answer), void *owner);
