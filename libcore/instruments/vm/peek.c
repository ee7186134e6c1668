#include "libcore/instruments/vm/peek.h"

#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/linux/proc/pages.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/target.h"

#define TIMEOUT_NS SECOND_NS

struct peeker {
    struct process_label process;
    struct reader reader;
};

static void read_pieces(struct page_reader *pages, struct peek *peek)
{
    for (size_t i = 0; i < peek->request.piece_count; i++) {
        const uint64_t address = peek->request.first_piece + i * PEEK_PIECE_SIZE;
        pages_read_states(pages, address, 1, &peek->piece_states[i]);
        peek->is_read[i] =
            peek->piece_states[i] == PAGE_RESIDENT &&
            pages_read(pages, &address, 1, PEEK_PIECE_SIZE, peek->bytes + i * PEEK_PIECE_SIZE) &&
            !pages->failure.is_partial;
    }
    peek->has_bytes = !pages->failure.error;
}

static void *perform(void *state, const void *argument)
{
    struct peeker *peeker = state;
    const struct peek_request *request = argument;
    const int64_t start_ns = clock_now_ns();
    struct page_reader pages = {.reader = &peeker->reader,
                                .tid = proc_live_thread(peeker->process.id.pid),
                                .page_size = (uint64_t)getpagesize()};
    struct peek *peek = alloc_zeroed(1, sizeof *peek + request->page_count);
    peek->request = *request;
    if (!pages_read_states(&pages, request->first_page, request->page_count, peek->page_states))
        peek->request.page_count = 0;
    read_pieces(&pages, peek);
    if (!process_is_present(peeker->process.id)) {
        peek->request.page_count = peek->has_bytes = false;
        process_fail_gone(&peeker->process, &peek->error);
    } else if (pages.failure.error) {
        process_fail_read(&peeker->process, "the memory", &pages.failure, &peek->error);
    }
    peek->cost_ns = clock_now_ns() - start_ns;
    return peek;
}

static void free_peeker(void *state)
{
    reader_close(&((struct peeker *)state)->reader);
    free(state);
}

struct job *peeker_start(struct loop *loop, const struct process_label *process,
                         void (*receive)(void *owner, void *peek), void *owner)
{
    static const struct job_kind kind = {perform, free_peeker, free};
    return job_start(loop, &kind,
                     NEW(struct peeker, .process = *process, .reader = {.timeout_ns = TIMEOUT_NS}),
                     receive, owner);
}
