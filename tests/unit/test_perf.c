/* What perf events are kept in: lists of CPUs, sets of descriptors, and rings. */

#include "tests/unit/unit.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "libcore/base/shortage.h"
#include "libcore/linux/perf/cpus.h"
#include "libcore/linux/perf/fds.h"
#include "libcore/linux/perf/ring.h"
#include "libcore/symbol/image.h"

TEST(a_list_of_cpus_has_ranges_and_holes)
{
    static const char *const wrong[] = {"", "\n", "3-1", "0,0", "0-", "1,", "0-99999999", "0 x"};
    cpu_list cpus = {0};
    assert_true(cpu_list_parse("0-1,4,7-8\n", &cpus));
    assert_int_equal(cpus.count, 5);
    assert_memory_equal(cpus.items, ((int[]){0, 1, 4, 7, 8}), 5 * sizeof(int));
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(cpu_list_parse(wrong[i], &cpus));
    AUTO_BUFFER struct buffer text = {0};
    for (int round = 0; round < 2000; round++) {
        mangle(&text, "0-15,32-47,64\n", strlen("0-15,32-47,64\n"));
        cpus.count = 0;
        cpu_list_parse(text.data, &cpus);
        for (size_t i = 1; i < cpus.count; i++)
            assert_true(cpus.items[i - 1] < cpus.items[i]);
    }
    vec_free(&cpus);
}

struct syscall_totals {
    unsigned next, step, wrong;
};

/* Each counter holds its own flags, so a descriptor of another table would show. */
static bool keep_even(void *context, struct perf_fd event)
{
    struct syscall_totals *syscall_totals = context;
    eventfd_t value = 0;
    syscall_totals->wrong += eventfd_read(event.fd, &value) < 0 ||
                             eventfd_write(event.fd, value) < 0 || value != event.flags ||
                             value != syscall_totals->next;
    syscall_totals->next += syscall_totals->step;
    return event.flags % 2 == 0;
}

TEST(six_hundred_threads_on_64_cpus_fit_under_a_limit_of_1024)
{
    enum { LIMIT = 1024, COUNT = 600 * 64 };
    struct rlimit usual;
    struct perf_fds set = {0};
    int ends[2];
    getrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, usual.rlim_max}), 0);
    assert_int_equal(pipe(ends), 0);
    for (unsigned number = 1; number <= COUNT; number++) {
        const int fd = eventfd(number, EFD_NONBLOCK);
        assert_true(fd >= 0);
        perf_fds_add(&set, (struct perf_fd){.fd = fd, .flags = number});
    }
    perf_fds_make_room(&set);
    assert_true(set.recent.count < LIMIT / 4);

    /* No holder keeps another file open, or this would wait. */
    close(ends[1]);
    assert_int_equal(read(ends[0], &(char){0}, 1), 0);
    close(ends[0]);

    struct syscall_totals all = {.next = 1, .step = 1}, even = {.next = 2, .step = 2};
    perf_fds_visit(&set, keep_even, &all);
    perf_fds_visit(&set, keep_even, &even);
    assert_true(all.next == COUNT + 1 && even.next == COUNT + 2 && !all.wrong && !even.wrong);
    perf_fds_close(&set);
    setrlimit(RLIMIT_NOFILE, &usual);
}

/* As the kernel would. Each word after the header is the record's number. */
static bool write_record(struct perf_ring *ring, uint64_t number, size_t words)
{
    struct perf_event_mmap_page *page = ring->page;
    uint64_t *data = (uint64_t *)((char *)page + page->data_offset);
    const union {
        struct perf_event_header header;
        uint64_t word;
    } first = {.header.size = (uint16_t)(words * sizeof *data)};
    if (page->data_head + first.header.size > page->data_tail + ring->data_size)
        return false;
    for (size_t i = 0; i < words; i++, page->data_head += sizeof *data)
        data[page->data_head % ring->data_size / sizeof *data] = i ? number : first.word;
    return true;
}

static size_t measure_whole(UNUSED const void *context, const struct perf_ring *ring)
{
    return perf_ring_peek(ring)->size;
}

TEST(records_pass_through_a_second_ring_whole_and_in_order)
{
    enum { SMALL = 4096, MOST_WORDS = 200 };
    struct perf_ring small, large;
    uint64_t spare[MOST_WORDS + 2], written = 0, taken = 0;
    assert_true(perf_ring_allocate(&small, SMALL) && perf_ring_allocate(&large, (size_t)2 * SMALL));
    for (int round = 0; round < 20000; round++) {
        written += write_record(&small, written, 2 + random_below(MOST_WORDS));
        if (random_below(2))
            perf_ring_move(&small, &large, measure_whole, NULL);
        perf_ring_refresh(&large);
        for (uint64_t left = random_below(3); left && perf_ring_peek(&large); left--, taken++) {
            const size_t words = perf_ring_peek(&large)->size / sizeof *spare;
            const uint64_t *record = perf_ring_record(&large, spare);
            for (size_t i = 1; i < words; i++)
                assert_true(record[i] == taken);
            perf_ring_pop(&large);
        }
        perf_ring_rewind(&large);
    }
    assert_true(taken > 10000 && written - taken < 3 * SMALL / 16);
    perf_ring_unmap(&small);
    perf_ring_unmap(&large);
}

TEST(a_stale_errno_is_no_shortage_for_an_image_without_a_file)
{
    errno = ENOMEM;
    assert_null(image_open(-1));
    assert_null(shortage_noted());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_of_cpus_has_ranges_and_holes),
        cmocka_unit_test(six_hundred_threads_on_64_cpus_fit_under_a_limit_of_1024),
        cmocka_unit_test(records_pass_through_a_second_ring_whole_and_in_order),
        cmocka_unit_test(a_stale_errno_is_no_shortage_for_an_image_without_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
