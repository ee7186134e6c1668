/* A process's memory as glibc's heap, and as an allocation log. */

#include "libcore/instruments/heap/contents.h"
#include "libcore/instruments/heap/model/arenas.h"
#include "libcore/instruments/heap/model/lifetimes.h"
#include "libcore/instruments/heap/report/scan_report.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/toy_heap.h"

static void report(struct heap_scan *scan)
{
    static const struct scan_style style = {80, .lists_all = true, .shows_contents = true};
    struct module_map module_map = {0};
    AUTO_BUFFER struct buffer out = {0};
    CLEANUP(content_classifier_free)
    struct content_classifier classifier = {&module_map, &scan->snapshot.map};
    classify_heap_contents(&classifier, &scan->snapshot, &scan->heap);
    ranges_settle(&scan->heap.extents);
    scan->coverage = heap_measure_coverage(&scan->heap, &scan->snapshot);
    heap_add_dead_stacks(&scan->heap, &scan->snapshot);
    heap_add_unused_stacks(&scan->heap, &scan->snapshot);
    ranges_settle(&scan->heap.non_roots);
    scan->graph = heap_graph_build(&scan->snapshot, &scan->heap, NULL);
    CLEANUP(leak_groups_free)
    struct leak_groups groups = leak_groups_find(&scan->graph, scan->stacks, &(pattern_list){0});
    heap_write_text(&out, scan, &style);
    heap_write_json(&out, scan, &style);
    leaks_write_text(&out, scan, &groups, &style);
    leaks_write_json(&out, scan, &groups, &style);
    fuzz_check_output(&out);
}

/* The input is changes to a sound heap, each a word's index and its new value. */
void fuzz_heap(struct buffer *input)
{
    AUTO_FREE struct toy_heap *toy = toy_heap_new();
    struct heap_scan *scan = NEW(struct heap_scan, .snapshot = toy_heap_snapshot(toy));
    toy_heap_furnish(toy);
    for (const char *next = input->data;
         next + sizeof(uint16_t) + sizeof(uint64_t) <= input->data + input->size;
         next += sizeof(uint16_t) + sizeof(uint64_t)) {
        uint16_t index;
        memcpy(&index, next, sizeof index);
        memcpy(&toy->words[index % COUNT_OF(toy->words)], next + sizeof index, sizeof(uint64_t));
    }
    if (arenas_walk(&scan->snapshot, &toy_glibc, &scan->heap, &scan->error))
        report(scan);
    heap_scan_free(scan);
}

static const struct source_location *name_frame(UNUSED void *context, UNUSED struct frame frame)
{
    return location_of_pseudo(PSEUDO_CUT);
}

/* The input is cut into the starts of pages, one of each kind. */
void fuzz_alloc_log(struct buffer *input)
{
    enum { HEADER = 0x10000, POOL = 0x20000, SIZE = (1 + ALLOC_LOG_KINDS) * ALLOC_LOG_PAGE_SIZE };
    AUTO_FREE uint8_t *memory = alloc_zeroed(SIZE, 1);
    const size_t piece = MIN(input->size / ALLOC_LOG_KINDS, sizeof(struct alloc_log_page) * 1000);
    const struct alloc_log_pool pools[] = {
        {POOL, ALLOC_LOG_EVENTS * ALLOC_LOG_PAGE_SIZE},
        {POOL + ALLOC_LOG_EVENTS * ALLOC_LOG_PAGE_SIZE, ALLOC_LOG_PAGE_SIZE, true}};
    memcpy(memory, (uint64_t[]){ALLOC_LOG_VERSION, 1, 0, 0, 0, COUNT_OF(pools)},
           offsetof(struct alloc_log, pools));
    memcpy(memory + offsetof(struct alloc_log, pools), pools, sizeof pools);
    for (size_t kind = 0; kind < ALLOC_LOG_KINDS; kind++) {
        uint8_t *page = memory + (1 + kind) * ALLOC_LOG_PAGE_SIZE;
        memcpy(page, &(struct alloc_log_page){ALLOC_LOG_PAGE_SIZE, kind, piece},
               sizeof(struct alloc_log_page));
        memcpy(page + sizeof(struct alloc_log_page), input->data + kind * piece, piece);
    }
    /* The private page's share goes over the headers. */
    for (size_t at = 0; at + 3 <= piece; at += 3)
        memory[(uint8_t)input->data[at] % (1 + ALLOC_LOG_KINDS) * ALLOC_LOG_PAGE_SIZE +
               (uint8_t)input->data[at + 1]] ^= (uint8_t)input->data[at + 2];

    struct heap_scan *scan = NEW(struct heap_scan, .snapshot.page_size = TOY_PAGE_SIZE);
    CLEANUP(parsed_log_free)
    struct parsed_log parsed_log = {memory_snapshot_memory(&scan->snapshot), HEADER,
                                    .stacks.namer = {name_frame}};
    lifetime_list lifetimes = {0};
    vec_push(&scan->snapshot.runs, (struct memory_copy){HEADER, (char *)memory, SIZE});
    if (parsed_log_refresh(&parsed_log, &scan->error)) {
        lifetimes = lifetimes_find(&parsed_log, POOL, ALLOC_LOG_PAGE_SIZE);
        lifetimes_nearest(&lifetimes, POOL);
        parsed_log_fill_heap(&parsed_log, &scan->snapshot, &scan->heap);
        parsed_log_read_stacks(&parsed_log);
        scan->stacks = &parsed_log.stacks;
        report(scan);
    }
    vec_free(&lifetimes);
    heap_scan_free(scan);
}
