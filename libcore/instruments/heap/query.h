#pragma once

/* One question to the ledger of a live process, on a worker's thread. */

#include "libcore/base/job.h"
#include "libcore/instruments/heap/ledger_reader.h"
#include "libcore/instruments/heap/model/lives.h"

enum { MAX_LISTED_BLOCKS = 100000 };

struct ledger_query {
    /* The blocks that have come this near an address, */
    uint64_t address, margin;
    /* or, if there are any here, the live ones of these sites that came after so many of each. */
    struct map sites;
};

struct ledger_answer {
    struct error error;
    struct ledger_reader *reader;
    life_list lives;
    block_list blocks;
    uint64_t block_count; /* with those beyond MAX_LISTED_BLOCKS */
};

void ledger_answer_free(void *answer);

/* Takes over the query's map. Each job_ask(), with no request, brings one answer. */
struct job *ledger_query_start(struct loop *loop, const struct process_label *process,
                               struct ledger_query query,
                               void (*receive)(void *owner, void *answer), void *owner);
