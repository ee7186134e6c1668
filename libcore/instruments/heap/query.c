#include "libcore/instruments/heap/query.h"

#include "libcore/process/target.h"

struct pending_query {
    struct process_label process;
    struct alloc_log_query query;
    struct alloc_log_answer *answer;
};

void alloc_log_answer_free(void *pointer)
{
    struct alloc_log_answer *answer = pointer;
    if (!answer)
        return;
    alloc_log_reader_free(answer->reader);
    vec_free(&answer->lifetimes);
    vec_free(&answer->blocks);
    free(answer);
}

/* Ordinals wrap around. */
static void take_block(void *context, const struct alloc_log_block *block, uint32_t stack)
{
    struct pending_query *pending = context;
    const union map_value *passed = map_find(&pending->query.sites, (uintptr_t)block->site);
    if (passed && (!passed->number || (int32_t)(block->ordinal - passed->number) > 0) &&
        pending->answer->block_count++ < MAX_LISTED_BLOCKS)
        vec_push(&pending->answer->blocks,
                 (struct block){.address = block->address, .size = block->size, .stack = stack});
}

static void *perform(void *state, UNUSED const void *request)
{
    struct pending_query *pending = state;
    struct alloc_log_reader *reader = alloc_log_reader_new(&pending->process);
    struct alloc_log_answer *answer = pending->answer =
        NEW(struct alloc_log_answer, .reader = reader);
    if (alloc_log_reader_open(reader, &answer->error)) {
        if (pending->query.sites.count)
            parsed_log_each_block(&reader->parsed_log, take_block, pending);
        else
            answer->lifetimes =
                lifetimes_find(&reader->parsed_log, pending->query.address, pending->query.margin);
        /* What was read of a process that ended meanwhile is only a part. */
        if (alloc_log_reader_finish(reader, &answer->error) &&
            !parsed_log_refresh(&reader->parsed_log, &answer->error))
            process_fail_gone(&pending->process, &answer->error);
    }
    reader_close(&reader->module_map->modules.reader);
    return answer;
}

static void free_query(void *state)
{
    struct pending_query *pending = state;
    map_free(&pending->query.sites);
    free(pending);
}

struct job *alloc_log_query_start(struct loop *loop, const struct process_label *process,
                                  struct alloc_log_query query,
                                  void (*receive)(void *owner, void *answer), void *owner)
{
    static const struct job_kind kind = {perform, free_query, alloc_log_answer_free};
    return job_start(loop, &kind, NEW(struct pending_query, *process, query), receive, owner);
}
