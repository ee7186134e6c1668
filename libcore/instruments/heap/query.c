#include "libcore/instruments/heap/query.h"

#include "libcore/process/target.h"

struct asker {
    struct process_label process;
    struct ledger_query query;
    struct ledger_answer *answer;
    struct map stacks; /* by site */
};

void ledger_answer_free(void *pointer)
{
    struct ledger_answer *answer = pointer;
    if (!answer)
        return;
    ledger_reader_free(answer->reader);
    vec_free(&answer->lives);
    vec_free(&answer->blocks);
    free(answer);
}

/* Ordinals wrap around. */
static void take_block(void *context, const struct ledger_block *block)
{
    struct asker *asker = context;
    const union map_value *passed = map_find(&asker->query.sites, (uintptr_t)block->site);
    const union map_value *stack = map_find(&asker->stacks, (uintptr_t)block->site);
    if (passed && (!passed->number || (int32_t)(block->ordinal - passed->number) > 0) &&
        asker->answer->block_count++ < MAX_LISTED_BLOCKS)
        vec_push(&asker->answer->blocks,
                 (struct block){block->address, block->size,
                                stack ? (uint32_t)stack->number : NO_STACK});
}

static void *perform(void *state, UNUSED const void *request)
{
    struct asker *asker = state;
    struct ledger_reader *reader = ledger_reader_new(&asker->process);
    struct ledger_answer *answer = asker->answer = NEW(struct ledger_answer, .reader = reader);
    if (ledger_reader_open(reader, &answer->error)) {
        if (asker->query.sites.count) {
            logbook_index_sites(&reader->book, &asker->stacks);
            logbook_each_block(&reader->book, take_block, asker);
        } else {
            lives_find(&reader->book, asker->query.address, asker->query.margin, &answer->lives);
        }
        /* What was read of a process that ended meanwhile is only a part. */
        if (ledger_reader_finish(reader, &answer->error) &&
            !logbook_refresh(&reader->book, &answer->error))
            process_fail_gone(&asker->process, &answer->error);
    }
    reader_close(&reader->atlas->tracker.reader);
    return answer;
}

static void free_asker(void *state)
{
    struct asker *asker = state;
    map_free(&asker->query.sites);
    map_free(&asker->stacks);
    free(asker);
}

struct job *ledger_query_start(struct loop *loop, const struct process_label *process,
                               struct ledger_query query,
                               void (*receive)(void *owner, void *answer), void *owner)
{
    static const struct job_kind kind = {perform, free_asker, ledger_answer_free};
    return job_start(loop, &kind, NEW(struct asker, *process, query), receive, owner);
}
