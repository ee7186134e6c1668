#include "libcore/instruments/heap/contents.h"
#include "libcore/instruments/heap/model/descendants.h"
#include "libcore/instruments/heap/model/findings.h"
#include "libcore/instruments/heap/model/leak_groups.h"
#include "libcore/instruments/heap/model/sites.h"
#include "tests/unit/toy_heap.h"
#include "tests/unit/unit.h"

TEST(each_byte_of_an_arena_is_told)
{
    AUTO_FREE struct toy_heap *toy = toy_heap_new();
    CLEANUP(memory_snapshot_free) struct memory_snapshot snapshot = toy_heap_snapshot(toy);
    CLEANUP(heap_free) struct heap heap = {0};
    toy_heap_furnish(toy);
    assert_true(arenas_walk(&snapshot, &toy_glibc, &heap, &(struct error){0}));
    const struct arena *arena = heap.arenas.items;
    assert_int_equal(arena->used.bytes, 648 + 56 + 72 + 88);
    assert_int_equal(arena->cached.bytes, 64);
    assert_int_equal(arena->fast.bytes, 48);
    assert_int_equal(arena->free.bytes, 512);
    assert_int_equal(arena->overhead_bytes, 4 * WORD);
    assert_int_equal(arena[1].used.bytes, TOY_PAGE_SIZE - CHUNK_HEADER);

    /* The one that only a free chunk points to. */
    ranges_settle(&heap.non_roots);
    CLEANUP(heap_graph_free) struct heap_graph graph = heap_graph_build(&snapshot, &heap, NULL);
    assert_int_equal(graph.leaks.count, 1);
    assert_int_equal(graph.leaks.items->bytes, 88);
}

TEST(only_a_mapped_chunk_that_malloc_counts_is_a_block)
{
    for (uint64_t pages = 0; pages <= 2; pages++) {
        AUTO_FREE struct toy_heap *toy = toy_heap_new();
        CLEANUP(memory_snapshot_free) struct memory_snapshot snapshot = toy_heap_snapshot(toy);
        CLEANUP(heap_free) struct heap heap = {0};
        toy_heap_furnish(toy);
        *toy_at(toy, TOY_PARAMETERS - 2 * WORD) = *toy_at(toy, TOY_PARAMETERS - WORD) =
            pages * TOY_PAGE_SIZE;
        assert_true(arenas_walk(&snapshot, &toy_glibc, &heap, &(struct error){0}));
        assert_int_equal(heap.blocks.count, pages ? 5 : 4);
        assert_int_equal(heap.missing_bytes, pages == 2 ? TOY_PAGE_SIZE : 0);
    }
}

/* Its limit was 1033 at the release, and has been 1041 since. */
TEST(a_cache_of_2_42_counts_free_slots_and_has_large_bins)
{
    enum { BINS = 76, HEADS = 2 * BINS, FIRST_LARGE_BIN = 64 };
    for (uint64_t limit = 1033; limit <= 1041; limit += 8) {
        AUTO_FREE struct toy_heap *toy = toy_heap_new();
        CLEANUP(memory_snapshot_free) struct memory_snapshot snapshot = toy_heap_snapshot(toy);
        CLEANUP(heap_free) struct heap heap = {0};
        const uint64_t cache = toy_allocate(toy, 768), small = toy_allocate(toy, 32),
                       large = toy_allocate(toy, 2000);
        uint16_t slots[BINS];
        for (size_t bin = 0; bin < BINS; bin++)
            slots[bin] = bin == 0 || bin == FIRST_LARGE_BIN ? 0 : 1;
        memcpy(toy_at(toy, cache), slots, sizeof slots);
        *toy_at(toy, TOY_PARAMETERS + 2 * WORD) = limit;
        *toy_at(toy, cache + HEADS) = small;
        *toy_at(toy, cache + HEADS + FIRST_LARGE_BIN * WORD) = large;
        *toy_at(toy, small) = small >> 12;
        *toy_at(toy, large) = large >> 12;
        *toy_at(toy, small + WORD) = *toy_at(toy, large + WORD) = *toy_at(toy, TOY_ROOT) =
            0x9e3779b97f4a7c15;
        const struct glibc glibc = {.minor_version = 42, .data = toy_glibc.data};
        assert_true(arenas_walk(&snapshot, &glibc, &heap, &(struct error){0}));
        assert_int_equal(heap.blocks.count, 1);
        assert_int_equal(heap.arenas.items->cached.bytes, 32 + 2000);
    }
}

TEST(a_pointer_may_be_tagged_past_the_end_or_not_aligned)
{
    enum { BLOCK = 0x7010, SIZE = 0xff0, END = BLOCK + SIZE };
    static const struct {
        uint64_t word;
        size_t offset;
        bool is_logged, is_leaked;
    } cases[] = {{.word = BLOCK | UINT64_C(0xffff8) << 44},
                 {.word = BLOCK | UINT64_C(1) << 46, .is_leaked = true},
                 {.word = END, .is_logged = true},
                 {.word = END, .is_leaked = true} /* the start of the next mapping */,
                 {.word = END + 1, .is_logged = true, .is_leaked = true},
                 {.word = BLOCK - 1, .is_leaked = true},
                 {.word = BLOCK, .offset = 3},
                 {.word = BLOCK + 8, .offset = 3, .is_leaked = true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char bytes[16] = {0};
        CLEANUP(memory_snapshot_free)
        struct memory_snapshot snapshot = {.page_size = TOY_PAGE_SIZE};
        CLEANUP(heap_free) struct heap heap = {.is_logged = cases[i].is_logged};
        memcpy(bytes + cases[i].offset, &cases[i].word, sizeof cases[i].word);
        vec_push(&snapshot.runs, (struct memory_copy){0x1000, bytes, sizeof bytes});
        vec_push(&heap.blocks, (struct block){.address = BLOCK, .size = SIZE});
        CLEANUP(heap_graph_free) struct heap_graph graph = heap_graph_build(&snapshot, &heap, NULL);
        assert_int_equal(heap_graph_is_leaked(&graph, 0), cases[i].is_leaked);
    }
}

TEST(what_is_outside_is_what_was_copied_and_is_in_no_extent)
{
    enum { PAGES = 24 };
    for (int round = 0; round < 300; round++) {
        CLEANUP(memory_snapshot_free) struct memory_snapshot snapshot = {0};
        CLEANUP(heap_free) struct heap heap = {0};
        struct heap_coverage expected = {0};
        for (uint64_t page = 0; page < PAGES; page++) {
            const uint64_t start = page * TOY_PAGE_SIZE, end = start + TOY_PAGE_SIZE;
            const bool is_written = random_below(3), is_mallocs = random_below(2);
            if (!page || !random_below(4))
                vec_push(&snapshot.map.regions, (struct region){.start = start});
            struct region *region = &snapshot.map.regions.items[snapshot.map.regions.count - 1];
            region->end = end;
            if (is_mallocs)
                vec_push(&heap.extents, (struct range){start, end});
            if (!is_written)
                continue;
            vec_push(&snapshot.runs, (struct memory_copy){.address = start, .size = TOY_PAGE_SIZE});
            region->use.anonymous_bytes += TOY_PAGE_SIZE;
            expected.anonymous_bytes += TOY_PAGE_SIZE;
            expected.outside_bytes += is_mallocs ? 0 : TOY_PAGE_SIZE;
        }
        ranges_settle(&heap.extents);
        const struct heap_coverage coverage = heap_measure_coverage(&heap, &snapshot);
        assert_memory_equal(&coverage, &expected, sizeof expected);
    }
}

TEST(a_heap_is_not_called_corrupt_while_an_arena_is_locked)
{
    for (uint64_t lock = 0; lock <= 1; lock++) {
        AUTO_FREE struct toy_heap *toy = toy_heap_new();
        CLEANUP(memory_snapshot_free) struct memory_snapshot snapshot = toy_heap_snapshot(toy);
        CLEANUP(heap_free) struct heap heap = {0};
        struct error error;
        *toy_at(toy, toy_allocate(toy, 64) - WORD) = 0;
        *toy_at(toy, TOY_ARENA) = lock;
        assert_false(arenas_walk(&snapshot, &toy_glibc, &heap, &error));
        assert_int_equal(heap.has_locked_arena, lock);
        assert_non_null(strstr(error.text, lock ? "inside malloc" : "is corrupt"));
    }
}

TEST(a_damaged_heap_fails_or_has_blocks_in_order)
{
    size_t failures = 0;
    for (int round = 0; round < 3000; round++) {
        AUTO_FREE struct toy_heap *toy = toy_heap_new();
        CLEANUP(memory_snapshot_free) struct memory_snapshot snapshot = toy_heap_snapshot(toy);
        CLEANUP(heap_free) struct heap heap = {0};
        uint64_t *word, end = TOY_DATA;
        toy_heap_furnish(toy);
        while (!*(word = &toy->words[random_below(COUNT_OF(toy->words))]))
            continue;
        *word = random_below(2) ? *word ^ UINT64_C(1) << random_below(64)
                                : TOY_HEAP + 16 * random_below(100);
        if (!arenas_walk(&snapshot, &toy_glibc, &heap, &(struct error){0})) {
            failures++;
            continue;
        }
        vec_each (block, &heap.blocks) {
            assert_in_range(block->address, end, TOY_END - block->size);
            end = block->address + block->size;
        }
    }
    assert_in_range(failures, 100, 2900);
}

static uint32_t find_slowly(const block_list *blocks, uint64_t address)
{
    vec_each (block, blocks)
        if (address - block->address < MAX(block->size, 1U))
            return (uint32_t)(block - blocks->items);
    return NO_BLOCK;
}

TEST(the_index_finds_what_a_search_does)
{
    for (int round = 0; round < 200; round++) {
        block_list blocks = {0};
        uint64_t address = 4096;
        for (uint64_t left = random_below(60); left > 0; left--) {
            const uint64_t size = random_below(UINT64_C(1) << random_below(24));
            vec_push(&blocks, (struct block){address, size});
            address += MAX(size, 1U) + random_below(UINT64_C(1) << random_below(23));
        }
        CLEANUP(block_index_free) struct block_index index = block_index_build(&blocks);
        assert_int_equal(block_index_find(&index, UINT64_MAX), NO_BLOCK);
        vec_each (block, &blocks) {
            const uint64_t end = block->address + block->size;
            const uint64_t probes[] = {block->address - 1, block->address, end - 1, end,
                                       random_below(address)};
            for (size_t i = 0; i < COUNT_OF(probes); i++)
                assert_int_equal(block_index_find(&index, probes[i]),
                                 find_slowly(&blocks, probes[i]));
        }
        vec_free(&blocks);
    }
}

enum { NODES = 12, LINKS = 2, OUTSIDE = NODES, FIRST_NODE = 0x1000 };

/* Each node is LINKS words, and the last is no block. Fills in who reaches whom in one step or
 * more. */
static void link_at_random(uint64_t (*words)[LINKS], bool (*reaches)[NODES + 1])
{
    for (size_t from = 0; from <= NODES; from++) {
        for (size_t link = 0; link < LINKS; link++) {
            const size_t to = random_below(2 * NODES);
            if (to >= NODES || to == from)
                continue;
            words[from][link] = FIRST_NODE + to * sizeof *words + random_below(sizeof *words);
            reaches[from][to] = true;
        }
    }
    for (size_t via = 0; via < NODES; via++)
        for (size_t from = 0; from <= NODES; from++)
            for (size_t to = 0; to < NODES; to++)
                reaches[from][to] |= reaches[from][via] && reaches[via][to];
}

TEST(leaks_are_what_cannot_be_reached_and_roots_what_no_other_leak_holds)
{
    for (int round = 0; round < 2000; round++) {
        uint64_t words[NODES + 1][LINKS] = {0};
        bool reaches[NODES + 1][NODES + 1] = {0};
        CLEANUP(memory_snapshot_free) struct memory_snapshot snapshot = {0};
        CLEANUP(heap_free) struct heap heap = {0};
        size_t lost = 0, listed = 0;
        link_at_random(words, reaches);
        vec_push(&snapshot.runs,
                 (struct memory_copy){FIRST_NODE, (const char *)words, sizeof words});
        for (size_t i = 0; i < NODES; i++)
            vec_push(&heap.blocks, (struct block){FIRST_NODE + i * sizeof *words, sizeof *words});
        CLEANUP(heap_graph_free) struct heap_graph graph = heap_graph_build(&snapshot, &heap, NULL);
        for (uint32_t i = 0; i < NODES; i++) {
            assert_int_equal(heap_graph_is_leaked(&graph, i), !reaches[OUTSIDE][i]);
            lost += !reaches[OUTSIDE][i];
        }
        vec_each (leak, &graph.leaks) {
            const uint32_t root = graph.leaked.items[leak->first];
            assert_int_equal(leak->is_cycle, reaches[root][root]);
            for (size_t other = 0; other < NODES; other++)
                assert_true(!reaches[other][root] || reaches[root][other]);
            for (size_t i = 1; i < leak->count; i++)
                assert_true(reaches[root][graph.leaked.items[leak->first + i]]);
            listed += leak->count;
        }
        assert_int_equal(listed, lost);
    }
}

TEST(blocks_are_sorted_by_address)
{
    for (int round = 0; round < 50; round++) {
        block_list blocks = {0};
        uint64_t sum = 0, last = 0;
        for (uint64_t left = random_below(300); left > 0; left--)
            sum += vec_push(&blocks, (struct block){random_below(UINT64_MAX >> random_below(60))})
                       ->address;
        blocks_sort(&blocks);
        vec_each (block, &blocks) {
            assert_true(block->address >= last);
            sum -= last = block->address;
        }
        assert_int_equal(sum, 0);
        vec_free(&blocks);
    }
}

TEST(a_string_is_text_that_fills_much_of_its_block)
{
    static const struct {
        char bytes[CONTENTS_SAMPLE_SIZE];
        uint64_t size;
        bool is_string;
    } cases[] = {{"word", 24, true},
                 {"abc", 24},
                 {"gr\xc3\xbc\xc3\x9f\n", 24, true},
                 {"bad\xff!", 24},
                 {"short", 200},
                 {"no\x01text", 24},
                 {"UUUUUU", 24} /* an address */,
                 {"no end", 6}};
    CLEANUP(region_map_free) struct region_map map = {0};
    CLEANUP(content_classifier_free)
    struct content_classifier classifier = {&(struct module_map){0}, &map};
    vec_push(&map.regions, (struct region){0x555555555000, 0x555555556000});
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(classify_contents(&classifier, cases[i].bytes, cases[i].size) ==
                             CONTENTS_STRING,
                         cases[i].is_string);
}

TEST(the_trend_keeps_its_peaks_in_bounded_memory)
{
    CLEANUP(allocations_free) struct allocations allocations;
    uint64_t most = 0;
    allocations_init(&allocations);
    for (uint64_t look = 1; look <= 5000; look++) {
        const struct heap_site site = {1, .live = {1, look == 1234 ? 1000 : 10},
                                       .total = {look, 10 * look}};
        allocations_take(&allocations, &(struct event){EVENT_SITE, .site = &site});
        allocations_take(&allocations, &(struct event){EVENT_CAUGHT_UP, (int64_t)look});
        if (look == 4000)
            allocations_set_mark(&allocations, true);
    }
    vec_each (point, &allocations.trend)
        most = MAX(most, *point);
    assert_int_equal(most, 1000);
    assert_in_range(allocations.trend.count, TREND_POINTS / 2, TREND_POINTS);
    assert_int_equal(allocations_sum(&allocations, MEASURE_LIVE).bytes, 0);
    assert_int_equal(allocations_sum(&allocations, MEASURE_TOTAL).blocks, 1000);
}

TEST(each_descendant_has_one_entry_however_pids_are_reused)
{
    static const enum descendant_state ends[] = {DESCENDANT_SCANNED, DESCENDANT_KILLED,
                                                 DESCENDANT_UNLOGGED};
    CLEANUP(descendants_free) struct descendants descendants = {0};
    for (uint64_t count = 1; count <= 500; count++) {
        const struct process_label process = {.id = {(pid_t)(2 + random_below(4)), count}};
        const enum descendant_state end = ends[random_below(COUNT_OF(ends))];
        for (uint64_t calls = random_below(3); calls > 0; calls--)
            descendants_enter(&descendants, &process);
        if (end == DESCENDANT_SCANNED)
            descendants_enter(&descendants, &process)->state = end;
        descendants_reap(&descendants, &(struct process_label){.id.pid = 1}, process.id.pid,
                         end == DESCENDANT_KILLED ? 9 : 0);
        assert_int_equal(descendants.items.count, count);
        assert_int_equal(descendants.items.items[count - 1].state, end);
    }
}

/* Nothing points to the first three blocks, and the third holds the fourth. */
TEST(only_a_block_that_is_lost_in_both_copies_is_a_leak)
{
    enum { FIRST = 0x10010, STEP = 0x100, SIZE = 24 };
    const uint64_t pointer = FIRST + 3 * STEP;
    CLEANUP(memory_snapshot_free) struct memory_snapshot snapshot = {.page_size = TOY_PAGE_SIZE};
    CLEANUP(heap_free) struct heap heap = {0};
    vec_push(&snapshot.runs,
             (struct memory_copy){FIRST + 2 * STEP, (const char *)&pointer, sizeof pointer});
    for (uint64_t i = 0; i < 4; i++)
        vec_push(&heap.blocks, (struct block){.address = FIRST + i * STEP, .size = SIZE});
    vec_push(&heap.damages, (struct guard_damage){.block = 1});
    CLEANUP(heap_graph_free) struct heap_graph first = heap_graph_build(&snapshot, &heap, NULL);
    CLEANUP(heap_findings_free) struct heap_findings earlier = heap_findings_of(&first, &heap);
    assert_int_equal(earlier.leaked.count, 4);

    /* In the earlier copy the third was reached, and another block was in the second's place. */
    earlier.leaked.items[1].size = SIZE + 16;
    vec_remove(&earlier.leaked, 2);
    CLEANUP(heap_graph_free)
    struct heap_graph second = heap_graph_build(&snapshot, &heap, &earlier.leaked);
    assert_int_equal(second.leaked.count, 1);
    assert_int_equal(second.leaked.items[0], 0);

    vec_push(&heap.damages, (struct guard_damage){.block = 2});
    heap_confirm_damages(&heap, &earlier);
    assert_true(heap.damages.count == 1 && heap.damages.items[0].block == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_byte_of_an_arena_is_told),
        cmocka_unit_test(only_a_block_that_is_lost_in_both_copies_is_a_leak),
        cmocka_unit_test(only_a_mapped_chunk_that_malloc_counts_is_a_block),
        cmocka_unit_test(a_cache_of_2_42_counts_free_slots_and_has_large_bins),
        cmocka_unit_test(a_pointer_may_be_tagged_past_the_end_or_not_aligned),
        cmocka_unit_test(what_is_outside_is_what_was_copied_and_is_in_no_extent),
        cmocka_unit_test(a_heap_is_not_called_corrupt_while_an_arena_is_locked),
        cmocka_unit_test(a_damaged_heap_fails_or_has_blocks_in_order),
        cmocka_unit_test(the_index_finds_what_a_search_does),
        cmocka_unit_test(leaks_are_what_cannot_be_reached_and_roots_what_no_other_leak_holds),
        cmocka_unit_test(blocks_are_sorted_by_address),
        cmocka_unit_test(a_string_is_text_that_fills_much_of_its_block),
        cmocka_unit_test(the_trend_keeps_its_peaks_in_bounded_memory),
        cmocka_unit_test(each_descendant_has_one_entry_however_pids_are_reused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
