#include "libcore/source/heap/scan.h"

#include <inttypes.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/source/heap/allocator.h"
#include "libcore/source/heap/contents.h"
#include "libcore/source/heap/kernel_pointers.h"

/* A thread that is caught inside malloc can make a sound heap look corrupt, but not each time. */
enum { TRIES = 3, TRIES_WHILE_LOCKED = 12, REST_US = 20000 };

void heap_scan_free(void *pointer)
{
    struct heap_scan *scan = pointer;
    if (!scan)
        return;
    heap_graph_free(&scan->graph);
    heap_free(&scan->heap);
    still_free(&scan->still);
    vec_free(&scan->doubts);
    vec_free(&scan->trace.steps);
    ledger_reader_free(scan->reader);
    free(scan);
}

static bool add_remedy(struct heap_scan *scan, const struct error *reason)
{
    const char *usual = reason->kind == ERROR_UNFIT
                            ? "start it with mallocdebug, which works over any allocator"
                            : "mallocdebug --guard finds the code that does it";
    error_set(&scan->error, reason->kind, "%s; %s", reason->text,
              allocator_other_remedy(scan->reader->atlas) ?: usual);
    return process_fail_about(&scan->process, &scan->error);
}

/* A pointer that is kept only there makes its block look leaked. */
static void note_unsearched(struct heap_scan *scan)
{
    uint64_t untouched_bytes = 0, file_bytes = 0, unreadable_bytes = 0;
    vec_each (region, &scan->still.map.regions) {
        const struct memory_use *use = &region->use;
        if (region_is_shared_anonymously(region))
            untouched_bytes += use->virtual_bytes - MIN(memory_in_use(use), use->virtual_bytes);
        else if (region->shared && region->protection & PROTECT_WRITE)
            file_bytes += use->virtual_bytes;
        else if (!(region->protection & PROTECT_READ))
            unreadable_bytes += use->anonymous_bytes + use->swapped_bytes;
    }
    if (untouched_bytes)
        DOUBT(scan,
              "%" PRIu64 " bytes of shared memory were not searched, since it has not touched them",
              untouched_bytes);
    if (file_bytes)
        DOUBT(scan, "%" PRIu64 " bytes of files that it maps to write were not searched",
              file_bytes);
    if (unreadable_bytes)
        DOUBT(scan, "%" PRIu64 " bytes that it has made unreadable were not searched",
              unreadable_bytes);
}

static void note_doubts(struct heap_scan *scan)
{
    size_t unstopped = 0;
    vec_each (thread, &scan->still.threads)
        unstopped += thread->lacks_registers;
    if (unstopped)
        DOUBT(scan,
              "%zu thread%s left in a wait that a stop would disturb, so a block that only a "
              "register there points to counts as leaked",
              unstopped, unstopped == 1 ? " was" : "s were");
    if (scan->still.has_blur)
        DOUBT(scan, "such a thread ran during the copy, which may not be of one instant");
    if (scan->graph.leaks.count)
        note_unsearched(scan);
    if (scan->heap.missing_bytes && !scan->stacks)
        DOUBT(scan, "malloc counts %" PRIu64 " more bytes in large blocks than were found",
              scan->heap.missing_bytes);
}

/* Under mallocdebug the arenas only tell which memory is free, and one can do without that. */
static bool read_ledger(struct heap_scan *scan, const struct error *refusal)
{
    struct logbook *book = &scan->reader->book;
    book->memory = still_memory(&scan->still);
    if (!logbook_refresh(book, &scan->error))
        return process_fail_about(&scan->process, &scan->error);
    if (refusal->kind)
        heap_free(&scan->heap);
    if ((scan->is_corrupt = refusal->kind == ERROR_AMBIGUOUS))
        DOUBT(scan, "%s", refusal->text);
    else if (refusal->kind)
        DOUBT(scan, "%s, so free memory passes for data, and an old pointer there can hide a leak",
              refusal->text);
    logbook_fill_heap(book, &scan->still, &scan->heap);
    scan->stacks = &book->stacks;
    return ledger_reader_finish(scan->reader, &scan->error);
}

static bool is_last_try(const struct heap_scan *scan, int tries)
{
    return tries >= (scan->heap.has_locked_arena ? TRIES_WHILE_LOCKED : TRIES);
}

static bool find_blocks(struct heap_scan *scan, int tries)
{
    struct ledger_reader *reader = scan->reader;
    struct glibc glibc = {.is_wrapped = reader->book.address};
    struct error refusal = {0};
    const struct placed_image *libc = allocator_find_glibc(reader->atlas, &glibc, &refusal);
    if (libc)
        allocator_check(reader->atlas, libc, &reader->book.memory, &refusal);
    if (refusal.kind && !glibc.is_wrapped)
        return add_remedy(scan, &refusal);
    if (!scan_take_still(scan, libc, &scan->error))
        return false;
    if (libc && !region_map_find(&scan->still.map, libc->code.start))
        return fail(&scan->error, ERROR_AMBIGUOUS, "process %d is executing a program; try again",
                    scan->process.id.pid);
    if (!refusal.kind && arenas_walk(&scan->still, &glibc, &scan->heap, &refusal))
        scan->glibc_version = glibc.minor_version;
    if (tries < TRIES && (scan->still.has_blur || scan->heap.missing_bytes))
        return fail(&scan->error, ERROR_AMBIGUOUS, "the copy is not of one instant");
    if (glibc.is_wrapped && (refusal.kind != ERROR_AMBIGUOUS || is_last_try(scan, tries)))
        return read_ledger(scan, &refusal);
    return !refusal.kind || add_remedy(scan, &refusal);
}

static void examine(struct heap_scan *scan, struct scan_wishes wishes)
{
    CLEANUP(appraiser_free)
    struct appraiser appraiser = {scan->reader->atlas, &scan->still.map,
                                  still_memory(&scan->still)};
    atlas_place(scan->reader->atlas, &scan->still.map);
    appraise_heap(&appraiser, &scan->still, &scan->heap);
    ranges_settle(&scan->heap.extents);
    scan->coverage = heap_measure_coverage(&scan->heap, &scan->still);
    if (!wishes.finds_leaks)
        return;
    vec_each (thread, &scan->still.threads) {
        if (wishes.main_end && thread->sp && thread->tid == scan->process.id.pid) {
            vec_push(&scan->heap.inert,
                     (struct range){MIN(thread->sp, wishes.main_end), wishes.main_end});
            thread->registers.size = 0;
        }
    }
    heap_add_dead_stacks(&scan->heap, &scan->still);
    if (!wishes.keeps_unused_stacks)
        heap_add_unused_stacks(&scan->heap, &scan->still);
    ranges_settle(&scan->heap.inert);
    scan->graph = heap_graph_build(&scan->still, &scan->heap);
    if (wishes.traces)
        scan_trace(scan, wishes.address);
}

struct scanner {
    struct process_label process;
    struct scan_wishes wishes;
};

static void *perform(void *state, UNUSED const void *request)
{
    const struct scanner *scanner = state;
    int64_t pause_ns = 0;
    for (int tries = 1;; tries++) {
        struct heap_scan *scan = NEW(struct heap_scan, .process = scanner->process,
                                     .time_ns = clock_read_ns(CLOCK_REALTIME),
                                     .reader = ledger_reader_new(&scanner->process));
        bool is_found = ledger_reader_look(scan->reader, &scan->error);
        scan->process = scan->reader->process;
        is_found = is_found && find_blocks(scan, tries);
        scan->still.pause_ns = pause_ns += scan->still.pause_ns;
        if (is_found) {
            if (scanner->wishes.finds_leaks)
                kernel_pointers_read(scan->reader->atlas->tid, &scan->heap.kernel_pointers);
            examine(scan, scanner->wishes);
            note_doubts(scan);
        }
        reader_close(&scan->reader->atlas->tracker.reader);
        if (is_found || scan->error.kind != ERROR_AMBIGUOUS || is_last_try(scan, tries))
            return scan;
        heap_scan_free(scan);
        usleep(REST_US);
    }
}

struct errand *heap_scanner_start(struct loop *loop, const struct process_label *process,
                                  struct scan_wishes wishes,
                                  void (*receive)(void *owner, void *scan), void *owner)
{
    static const struct errand_kind kind = {perform, free, heap_scan_free};
    return errand_start(loop, &kind, NEW(struct scanner, *process, wishes), receive, owner);
}
