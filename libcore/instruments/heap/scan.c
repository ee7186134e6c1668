#include "libcore/instruments/heap/scan.h"

#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/instruments/heap/allocator.h"
#include "libcore/instruments/heap/contents.h"
#include "libcore/instruments/heap/model/findings.h"
#include "libcore/linux/proc/memory_room.h"

/* A thread that is caught inside malloc can make a sound heap look corrupt, but not each time. */
enum { TRIES = 3, TRIES_WHILE_CHANGING = 12, MAX_CONFIRMING_COPIES = 8, REST_US = 20000 };
/* What the analysis takes at the most, when every block is a leak or has to be sorted. */
enum { BYTES_PER_BLOCK = 32, BYTES_PER_SEARCHED_BLOCK = 72 };

void heap_scan_free(void *pointer)
{
    struct heap_scan *scan = pointer;
    if (!scan)
        return;
    heap_graph_free(&scan->graph);
    heap_free(&scan->heap);
    memory_snapshot_free(&scan->snapshot);
    vec_free(&scan->warnings);
    vec_free(&scan->trace.steps);
    alloc_log_reader_free(scan->reader);
    const bool has_raised = scan->has_raised_oom_score;
    free(scan);
    if (has_raised)
        oom_score_restore();
}

static bool add_remedy(struct heap_scan *scan, const struct error *reason)
{
    if (reason->kind == ERROR_AMBIGUOUS && scan->snapshot.is_inconsistent)
        return fail(
            &scan->error, ERROR_AMBIGUOUS,
            "the heap of process %d (%s) kept changing, and a stop would disturb its calls; "
            "try again, or start it with mallocdebug",
            scan->process.id.pid, scan->process.name);
    const char *usual = reason->kind == ERROR_UNFIT
                            ? "start it with mallocdebug, which works over any allocator"
                            : "mallocdebug --guard finds the code that does it";
    error_set(&scan->error, reason->kind, "%s; %s", reason->text,
              allocator_other_remedy(scan->reader->module_map) ?: usual);
    return process_fail_about(&scan->process, &scan->error);
}

static bool check_room(struct heap_scan *scan)
{
    const struct heap *heap = &scan->heap;
    return !heap->block_limit || heap->blocks.count < heap->block_limit ||
           fail(&scan->error, ERROR_FAILED,
                "process %d (%s) has over %zu blocks, and the memory to analyse them cannot be "
                "spared; free some, or see vmmap",
                scan->process.id.pid, scan->process.name, heap->block_limit - 1);
}

/* Under mallocdebug the arenas only tell which memory is free, and one can do without that. */
static bool read_alloc_log(struct heap_scan *scan, const struct error *refusal)
{
    struct parsed_log *log = &scan->reader->parsed_log;
    log->memory = memory_snapshot_memory(&scan->snapshot);
    if (!parsed_log_refresh(log, &scan->error))
        return process_fail_about(&scan->process, &scan->error);
    if (refusal->kind) {
        const size_t block_limit = scan->heap.block_limit;
        heap_free(&scan->heap);
        scan->heap.block_limit = block_limit;
    }
    if ((scan->is_corrupt = refusal->kind == ERROR_AMBIGUOUS && !scan->snapshot.is_inconsistent))
        ADD_WARNING(scan, "%s", refusal->text);
    else if (refusal->kind)
        ADD_WARNING(scan,
                    "%s, so free memory passes for data, and an old pointer there can hide a leak",
                    refusal->kind == ERROR_AMBIGUOUS ? "its heap kept changing" : refusal->text);
    parsed_log_fill_heap(log, &scan->snapshot, &scan->heap);
    scan->stacks = &log->stacks;
    return check_room(scan) && alloc_log_reader_finish(scan->reader, &scan->error);
}

static bool is_last_try(const struct heap_scan *scan, int tries)
{
    return tries >= (scan->heap.has_locked_arena || scan->snapshot.is_inconsistent
                         ? TRIES_WHILE_CHANGING
                         : TRIES);
}

static bool find_blocks(struct heap_scan *scan, struct scan_options options,
                        struct pause_options pause, int tries)
{
    struct alloc_log_reader *reader = scan->reader;
    struct glibc glibc = {.is_wrapped = reader->parsed_log.address};
    struct error refusal = {0};
    const struct placed_image *libc = allocator_find_glibc(reader->module_map, &glibc, &refusal);
    if (libc)
        allocator_check(reader->module_map, libc, &reader->parsed_log.memory, &refusal);
    if (refusal.kind && !glibc.is_wrapped)
        return add_remedy(scan, &refusal);
    if (!scan_take_snapshot(scan, libc, pause))
        return false;
    if (libc && !region_map_find(&scan->snapshot.map, libc->code.start))
        return fail(&scan->error, ERROR_AMBIGUOUS, "process %d is executing a program; try again",
                    scan->process.id.pid);
    scan->heap.block_limit =
        1 +
        memory_room_bytes(getpid()) /
            (options.finds_leaks || glibc.is_wrapped ? BYTES_PER_SEARCHED_BLOCK : BYTES_PER_BLOCK);
    if (!refusal.kind && arenas_walk(&scan->snapshot, &glibc, &scan->heap, &refusal))
        scan->glibc_version = glibc.minor_version;
    if (!check_room(scan))
        return false;
    if (tries < TRIES && scan->heap.missing_bytes)
        return fail(&scan->error, ERROR_AMBIGUOUS, "the copy is not of one instant");
    if (glibc.is_wrapped && (refusal.kind != ERROR_AMBIGUOUS || is_last_try(scan, tries)))
        return read_alloc_log(scan, &refusal);
    return !refusal.kind || add_remedy(scan, &refusal);
}

/* `earlier` is NULL, or the findings that this copy is to confirm. */
static void examine(struct heap_scan *scan, struct scan_options options,
                    const struct heap_findings *earlier)
{
    CLEANUP(content_classifier_free)
    struct content_classifier classifier = {.module_map = scan->reader->module_map,
                                            .regions = &scan->snapshot.map,
                                            .memory = memory_snapshot_memory(&scan->snapshot)};
    module_map_set_regions(scan->reader->module_map, &scan->snapshot.map);
    classify_heap_contents(&classifier, &scan->snapshot, &scan->heap);
    ranges_settle(&scan->heap.extents);
    scan->coverage = heap_measure_coverage(&scan->heap, &scan->snapshot);
    if ((scan->is_second_copy = earlier))
        heap_confirm_damages(&scan->heap, earlier);
    if (!options.finds_leaks)
        return;
    kernel_pointers_read(scan->reader->module_map->tid, &scan->heap.kernel_pointers);
    vec_each (thread, &scan->snapshot.threads) {
        if (options.main_end && thread->sp && thread->tid == scan->process.id.pid) {
            vec_push(&scan->heap.non_roots,
                     (struct range){MIN(thread->sp, options.main_end), options.main_end});
            thread->registers.size = 0;
            thread->lacks_registers = false;
        }
    }
    heap_add_dead_stacks(&scan->heap, &scan->snapshot);
    if (!options.keeps_unused_stacks)
        heap_add_unused_stacks(&scan->heap, &scan->snapshot);
    ranges_settle(&scan->heap.non_roots);
    scan->graph = heap_graph_build(&scan->snapshot, &scan->heap,
                                   earlier && !options.traces ? &earlier->leaked : NULL);
    if (options.traces)
        scan_trace(scan, options.address);
}

struct scanner {
    struct process_label process;
    struct scan_options options;
};

static struct heap_scan *scan_until_sound(const struct scanner *scanner,
                                          const struct heap_findings *earlier, int64_t pause_ns)
{
    struct pause_options pause = {.needs_registers = scanner->options.finds_leaks,
                                  .is_last_resort = earlier};
    for (int tries = 1;; tries++) {
        oom_score_raise();
        struct heap_scan *scan =
            NEW(struct heap_scan, .process = scanner->process, .has_raised_oom_score = true,
                .time_ns = clock_read_ns(CLOCK_REALTIME),
                .reader = alloc_log_reader_new(&scanner->process));
        bool is_found = alloc_log_reader_try_open(scan->reader, &scan->error);
        scan->process = scan->reader->process;
        is_found = is_found && find_blocks(scan, scanner->options, pause, tries);
        scan->snapshot.pause_ns = pause_ns += scan->snapshot.pause_ns;
        if (is_found) {
            examine(scan, scanner->options, scan->snapshot.is_inconsistent ? earlier : NULL);
            scan_add_notes(scan);
        }
        reader_close(&scan->reader->module_map->modules.reader);
        if (is_found || scan->error.kind != ERROR_AMBIGUOUS || is_last_try(scan, tries))
            return scan;
        pause.is_last_resort |= scan->snapshot.is_inconsistent;
        heap_scan_free(scan);
        usleep(REST_US);
    }
}

static size_t count_findings(const struct heap_scan *scan)
{
    return scan->graph.leaked.count + scan->heap.damages.count;
}

/* Two copies can agree by chance, so more are taken for as long as each clears a finding. */
static void *perform(void *state, UNUSED const void *request)
{
    struct heap_scan *scan = scan_until_sound(state, NULL, 0);
    size_t former_count = SIZE_MAX;
    for (int copies = 1;
         copies < MAX_CONFIRMING_COPIES && !scan->error.kind && scan->snapshot.is_inconsistent &&
         count_findings(scan) && count_findings(scan) < former_count;
         copies++) {
        CLEANUP(heap_findings_free)
        struct heap_findings findings = heap_findings_of(&scan->graph, &scan->heap);
        const int64_t pause_ns = scan->snapshot.pause_ns;
        former_count = count_findings(scan);
        heap_scan_free(scan);
        usleep(REST_US);
        scan = scan_until_sound(state, &findings, pause_ns);
    }
    return scan;
}

struct job *heap_scanner_start(struct loop *loop, const struct process_label *process,
                               struct scan_options options,
                               void (*receive)(void *owner, void *scan), void *owner)
{
    static const struct job_kind kind = {perform, free, heap_scan_free};
    return job_start(loop, &kind, NEW(struct scanner, *process, options), receive, owner);
}
