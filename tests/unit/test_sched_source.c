/* What systrace's source works out by itself. */

#include "tests/unit/toy_trace.h"

#include "libcore/base/range_overlay.h"
#include "libcore/instruments/sched/faults.h"
#include "libcore/instruments/sched/sched_tracer.h"

static void complete(struct disks *disks, int64_t time_ns, uint64_t sector, uint64_t sectors)
{
    writer.now_ns = START_NS + time_ns;
    disks_end(disks, &writer, &(struct sched_event){.values = {8 << 20, sector, sectors}});
}

TEST(requests_end_with_their_last_sector_however_they_are_merged_or_split)
{
    CLEANUP(disks_free) struct disks disks = {0};
    static const uint64_t requests[][2] = {{0, 8}, {8, 8}, {100, 16}, {0, 0}};
    static const int64_t lengths_ns[] = {10, 10, 40, 30};
    begin(1);
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        disks_begin(&disks, &writer,
                    &(struct sched_event){.values = {8 << 20, requests[i][0], requests[i][1]},
                                          .texts = {{"FWS", 4}}},
                    A);
    complete(&disks, 10, 0, 16);
    complete(&disks, 20, 108, 8);
    complete(&disks, 30, UINT64_MAX, 0);
    complete(&disks, 40, 100, 8);
    end(50);
    const index_list *list = &trace_index_thread(&trace, A)->lane->activities[SLICE_DISK];
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        assert_int_equal(slice_length_ns(lane_item(&trace, list, i)), lengths_ns[i]);
        assert_int_equal(lane_item(&trace, list, i)->detail, i < 3 ? WORK_WRITE : WORK_FLUSH);
    }
}

TEST(a_bio_that_was_trimmed_ends_with_what_is_left_of_it)
{
    CLEANUP(disks_free) struct disks disks = {0};
    begin(1);
    disks_begin(&disks, &writer, &(struct sched_event){.values = {8 << 20, 0, 256}}, A);
    writer.now_ns += 30;
    disks_end(&disks, &writer,
              &(struct sched_event){.values = {8 << 20, 128, 128}, .texts = {{"bio", 3}}});
    end(50);
    const index_list *list = &trace_index_thread(&trace, A)->lane->activities[SLICE_DISK];
    assert_int_equal(slice_length_ns(lane_item(&trace, list, 0)), 30);
}

/* A is woken on its way into a sleep, and gets its CPU back 1000 ns later. */
static bool triggers(bool is_woken_again)
{
    enum { SLEEPING = 1 };
    AUTO_FREE struct sched_tracer *tracer = alloc_zeroed(1, sizeof *tracer);
    const struct sched_event records[] = {
        {TP_SWITCH, .time_ns = 10, .values = {0, 0, A}},
        {TP_WAKE, BY_INTERRUPT, 19, .values = {A}},
        {TP_SWITCH, .time_ns = 20, .values = {A, SLEEPING, 0}},
        {TP_WAKE, BY_INTERRUPT, 1010, .values = {is_woken_again ? A : B}},
        {TP_SWITCH, .time_ns = 1020, .values = {0, 0, A}},
    };
    begin(0);
    tracer->options.latency_trigger_ns = 500;
    tracer->is_whole_system = tracer->ids.differ = true;
    tracer->writer = (struct trace_writer){{take}, .round = 1};
    for (size_t i = 0; i < COUNT_OF(records); i++)
        tracepoints_take(tracer, &records[i]);
    tasks_free(tracer);
    trace_writer_free(&tracer->writer);
    return tracer->is_triggered;
}

TEST(a_wait_after_an_early_wake_up_triggers_unless_it_was_a_sleep)
{
    assert_true(triggers(false));
    assert_false(triggers(true));
}

TEST(a_fault_is_told_from_its_error_code_and_its_region)
{
    enum {
        PRESENT = 1,
        WRITE = 2,
        KEYED = 32,
        RW = PROTECT_READ | PROTECT_WRITE,
        PAGE = 0x10000000
    };
    static const struct {
        struct region region;
        uint64_t error_code;
        enum fault_kind kind;
    } cases[] = {
        {{.protection = RW}, WRITE, FAULT_ZERO_FILL},
        {{.protection = RW}, PRESENT | WRITE, FAULT_COPY_ON_WRITE},
        {{.protection = RW, .path = "[heap]"}, 0, FAULT_ZERO_FILL},
        {{.protection = RW, .path = "/f"}, 0, FAULT_PAGE_CACHE},
        {{.protection = RW, .path = "/f"}, WRITE, FAULT_COPY_ON_WRITE},
        {{.protection = RW, .path = "/f", .shared = true}, WRITE, FAULT_PAGE_CACHE},
        {{.protection = RW, .path = "/f", .shared = true}, PRESENT | WRITE, FAULT_OTHER},
        {{.protection = PROTECT_READ}, PRESENT | WRITE, FAULT_OTHER},
        {{.protection = RW}, PRESENT | WRITE | KEYED, FAULT_OTHER},
        {{.protection = RW, .path = "/anon_hugepage"}, WRITE, FAULT_ZERO_FILL},
        {{0}, 0, FAULT_OTHER},
    };
    CLEANUP(process_set_clear) struct process_set set = {.labels = &writer};
    begin(0);
    struct address_space *space = &process_set_find_or_add(&set, 1)->space;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct region region = cases[i].region;
        region.start = PAGE;
        region.end = PAGE + 4096;
        process_set_note_mmap(&set, 1, 1, &region);
        assert_int_equal(fault_classify(address_space_find(space, PAGE), cases[i].error_code),
                         cases[i].kind);
    }
    assert_int_equal(fault_classify(address_space_find(space, 2 * PAGE + 5000), 0), FAULT_UNKNOWN);
    address_space_remap(space, PAGE, 2 * (uint64_t)PAGE, 8192);
    assert_int_equal(fault_classify(address_space_find(space, 2 * PAGE + 5000), 0), FAULT_OTHER);
}

TEST(the_latest_range_covers_whatever_was_there)
{
    enum { SIZE = 64 };
    struct range {
        uint64_t start, end, owner;
    };
    VEC(struct range) ranges = {0};
    uint64_t owners[SIZE] = {0};
    for (uint64_t owner = 1; owner < 500; owner++) {
        const uint64_t start = random_below(SIZE),
                       stop = start + 1 + random_below(MIN(SIZE - start, 12U));
        vec_overlay(&ranges, (&(struct range){start, stop, owner}));
        for (uint64_t at = 0; at < SIZE; at++) {
            const size_t index = vec_ending_after(&ranges, at);
            owners[at] = at >= start && at < stop ? owner : owners[at];
            assert_int_equal(index < ranges.count && ranges.items[index].start <= at
                                 ? ranges.items[index].owner
                                 : 0,
                             owners[at]);
        }
    }
    vec_free(&ranges);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_end_with_their_last_sector_however_they_are_merged_or_split),
        cmocka_unit_test(a_bio_that_was_trimmed_ends_with_what_is_left_of_it),
        cmocka_unit_test(a_wait_after_an_early_wake_up_triggers_unless_it_was_a_sleep),
        cmocka_unit_test(a_fault_is_told_from_its_error_code_and_its_region),
        cmocka_unit_test(the_latest_range_covers_whatever_was_there),
    };
    return cmocka_run_group_tests(tests, NULL, clean_up);
}
