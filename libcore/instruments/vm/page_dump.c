#include "libcore/instruments/vm/page_dump.h"

#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/linux/proc/pages.h"
#include "libcore/linux/proc/process_checks.h"
#include "libcore/linux/proc/procfs.h"

#define TIMEOUT_NS SECOND_NS

struct page_dumper {
    struct process_label process;
    struct reader reader;
};

static void read_pieces(struct page_reader *pages, struct page_dump *dump)
{
    for (size_t i = 0; i < dump->request.piece_count; i++) {
        const uint64_t address = dump->request.first_piece + i * PAGE_DUMP_PIECE_SIZE;
        pages_read_states(pages, address, 1, &dump->piece_states[i]);
        dump->is_read[i] = dump->piece_states[i] == PAGE_RESIDENT &&
                           pages_read(pages, &address, 1, PAGE_DUMP_PIECE_SIZE,
                                      dump->bytes + i * PAGE_DUMP_PIECE_SIZE) &&
                           !pages->failure.is_partial;
    }
    dump->has_bytes = !pages->failure.error;
}

static void *perform(void *state, const void *argument)
{
    struct page_dumper *dumper = state;
    const struct page_dump_request *request = argument;
    const int64_t start_ns = clock_now_ns();
    struct page_reader pages = {.reader = &dumper->reader,
                                .tid = proc_live_thread(dumper->process.id.pid),
                                .page_size = (uint64_t)getpagesize()};
    struct page_dump *dump = alloc_zeroed(1, sizeof *dump + request->page_count);
    dump->request = *request;
    if (!pages_read_states(&pages, request->first_page, request->page_count, dump->page_states))
        dump->request.page_count = 0;
    read_pieces(&pages, dump);
    if (!process_is_present(dumper->process.id)) {
        dump->request.page_count = dump->has_bytes = false;
        process_fail_gone(&dumper->process, &dump->error);
    } else if (pages.failure.error) {
        process_fail_read(&dumper->process, "the memory", &pages.failure, &dump->error);
    }
    dump->cost_ns = clock_now_ns() - start_ns;
    return dump;
}

static void free_dumper(void *state)
{
    reader_close(&((struct page_dumper *)state)->reader);
    free(state);
}

struct job *page_dumper_start(struct loop *loop, const struct process_label *process,
                              void (*receive)(void *owner, void *dump), void *owner)
{
    static const struct job_kind kind = {perform, free_dumper, free};
    return job_start(
        loop, &kind,
        NEW(struct page_dumper, .process = *process, .reader = {.timeout_ns = TIMEOUT_NS}), receive,
        owner);
}
