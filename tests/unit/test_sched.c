/* systrace's model, on schedules that are made up. */

#include "tests/unit/toy_trace.h"

#include <errno.h>
#include <linux/futex.h>

#include "libcore/instruments/sched/model/code_names.h"
#include "libcore/instruments/sched/report/slices.h"
#include "tests/fuzz/targets.h"

static int64_t time_in(uint32_t thread, enum thread_state state)
{
    vec_each (tally, &summary.threads)
        if (tally->thread == thread)
            return tally->state_ns[state];
    return 0;
}

static int64_t time_on_path(const struct critical_path *path, uint32_t thread, enum slice_kind kind)
{
    uint64_t total_ns = 0;
    vec_each (step, &path->steps)
        total_ns += step->thread == thread && step->longest->kind == kind ? step->total_ns : 0;
    return (int64_t)total_ns;
}

/* A scheduler that does whatever it may, and keeps its own parsed logs. */
struct world {
    enum thread_state states[THREADS + 1];
    uint64_t on_cpu[CPUS];
    int64_t now_ns, state_ns[THREADS + 1][THREAD_STATES];
};

static void step_world(struct world *world)
{
    const int64_t step_ns = (int64_t)random_below(100);
    const uint32_t cpu = (uint32_t)random_below(CPUS);
    const uint64_t other = 1 + random_below(THREADS), current = world->on_cpu[cpu];
    for (size_t i = 1; i <= THREADS; i++)
        world->state_ns[i][world->states[i]] += step_ns;
    world->now_ns += step_ns;
    if (world->states[other] == STATE_BLOCKED) {
        wake(world->now_ns, cpu, random_below(2) ? current : 0, other);
        world->states[other] = STATE_RUNNABLE;
        return;
    }
    const uint64_t next = world->states[other] == STATE_RUNNABLE ? other : 0;
    const bool blocks = random_below(2);
    swap(world->now_ns, cpu, current, blocks ? ENDING_SLEEPING : ENDING_PREEMPTED, next);
    world->states[current] = blocks ? STATE_BLOCKED : STATE_RUNNABLE;
    world->states[next] = STATE_RUNNING;
    world->on_cpu[cpu] = next;
}

static struct world run_world(unsigned steps)
{
    struct world world = {{0, STATE_RUNNING, STATE_RUNNABLE, STATE_BLOCKED, STATE_BLOCKED,
                           STATE_RUNNABLE, STATE_BLOCKED},
                          {A}};
    begin(THREADS);
    for (unsigned i = 0; i < steps; i++)
        step_world(&world);
    end(world.now_ns);
    return world;
}

TEST(every_thread_has_the_times_that_the_scheduler_gave_it)
{
    for (unsigned round = 0; round < 20; round++) {
        const struct world world = run_world(1000);
        for (uint32_t thread = 1; thread <= THREADS; thread++)
            for (enum thread_state each = 0; each < THREAD_STATES; each++)
                assert_int_equal(time_in(thread, each), world.state_ns[thread][each]);
    }
}

TEST(any_cut_in_time_adds_up_and_agrees_with_the_timeline)
{
    const struct world world = run_world(2000);
    for (unsigned round = 0; round < 100; round++) {
        const int64_t cut_ns = (int64_t)random_below((uint64_t)world.now_ns);
        const uint32_t thread = 1 + round % THREADS;
        const enum thread_state each = 1 + round / THREADS % STATE_BLOCKED;
        const struct lane_sums sums =
            lane_sum_until(&trace, trace_index_thread(&trace, thread)->lane, cut_ns);
        sum_up((struct time_span){0, cut_ns});
        assert_int_equal(time_in(thread, each), sums.state_ns[each]);
        sum_up((struct time_span){cut_ns, world.now_ns});
        assert_int_equal(time_in(thread, each), world.state_ns[thread][each] - sums.state_ns[each]);
    }
}

TEST(a_critical_path_fills_its_interval_and_ends_at_no_wait_for_a_thread)
{
    const struct world world = run_world(2000);
    for (unsigned round = 0; round < 100; round++) {
        const int64_t from_ns = (int64_t)random_below((uint64_t)world.now_ns / 2);
        CLEANUP(critical_path_free) struct critical_path path;
        uint64_t total_ns = 0;
        critical_path_find(&path, &trace, 1 + round % THREADS,
                           (struct time_span){from_ns, 2 * from_ns});
        vec_each (step, &path.steps) {
            total_ns += step->total_ns;
            assert_true(step->longest->kind != SLICE_BLOCKED || !step->longest->other);
        }
        assert_int_equal(total_ns, from_ns);
        assert_int_equal(path.chain.items[0].total_ns, from_ns);
    }
}

TEST(a_path_leads_through_a_waker_to_its_disk)
{
    CLEANUP(critical_path_free) struct critical_path path;
    begin(2);
    swap(10, 0, A, ENDING_SLEEPING, 0);
    AT(20, TRACE_DISK, 1, .thread = B, TRACE_VALUES(7, 0, WORK_READ, 0, 4096));
    swap(30, 1, B, ENDING_UNINTERRUPTIBLE, 0);
    AT(500, TRACE_DISK_END, TRACE_VALUES(7));
    wake(505, 1, 0, B);
    swap(520, 1, 0, ENDING_PREEMPTED, B);
    wake(600, 1, B, A);
    swap(640, 0, 0, ENDING_PREEMPTED, A);
    end(700);
    critical_path_find(&path, &trace, A, excerpt.span);
    assert_int_equal(time_on_path(&path, A, SLICE_RUNNING), 10 + 60);
    assert_int_equal(time_on_path(&path, A, SLICE_RUNNABLE), 40);
    assert_int_equal(time_on_path(&path, B, SLICE_RUNNING), 20 + 80);
    assert_int_equal(time_on_path(&path, B, SLICE_DISK), 470);
    assert_int_equal(time_on_path(&path, B, SLICE_BLOCKED), 5);
}

TEST(a_gap_is_no_run_wait_call_or_interval)
{
    begin(3);
    AT(5, TRACE_SIGNPOST, .thread = A, TRACE_VALUES(SIGNPOST_BEGIN, 9));
    AT(10, TRACE_ENTER, 1, .thread = B, TRACE_VALUES(FUTEX_LABEL, 0x1000, FUTEX_WAIT, 2));
    swap(20, 1, B, ENDING_SLEEPING, 0);
    AT(100, TRACE_GAP);
    announce(9000, 2);
    AT(9010, TRACE_SIGNPOST, .thread = A, TRACE_VALUES(SIGNPOST_END, 9));
    AT(9020, TRACE_EXIT, 1, .thread = B, TRACE_VALUES(FUTEX_LABEL));
    end(9100);
    vec_each (slice, &trace.slices)
        if (slice->kind != SLICE_GAP && slice->kind != SLICE_LOST)
            assert_in_range(slice_length_ns(slice), 0, 100);
    assert_int_equal(time_in(A, STATE_RUNNING), 200);
    assert_int_equal(time_in(B, STATE_BLOCKED), 80);
    assert_int_equal(time_in(C, STATE_LOST), 8900);
    assert_int_equal(summary.tallies[TALLY_SIGNPOSTS].items[0].failures, 2);
    assert_int_equal(trace_index_gaps_in(&trace, (struct time_span){50, 200}).total_ns, 100);
}

TEST(a_missing_switch_leaves_unknown_time)
{
    begin(1);
    swap(10, 0, A, ENDING_PREEMPTED, 0);
    AT(500, TRACE_FAULT, .thread = A);
    end(600);
    assert_int_equal(time_in(A, STATE_UNKNOWN), 490);
    assert_int_equal(summary.delays.count, 0);
}

TEST(a_wake_up_before_the_switch_is_no_time_blocked)
{
    begin(2);
    AT(5, TRACE_ENTER, .thread = A, TRACE_VALUES(FUTEX_LABEL, 0x1000, FUTEX_WAIT, 2));
    wake(9, 1, B, A);
    swap(10, 0, A, ENDING_SLEEPING, 0);
    swap(50, 0, 0, ENDING_PREEMPTED, A);
    end(60);
    assert_int_equal(time_in(A, STATE_RUNNABLE), 40);
    assert_int_equal(summary.tallies[TALLY_LOCKS].items[0].total_ns, 0);
    assert_int_equal(summary.tallies[TALLY_DELAYS].items[0].longest->other, B);
}

TEST(a_futex_that_only_times_out_is_no_lock_and_a_kernels_mutex_is_one)
{
    begin(2);
    AT(5, TRACE_ENTER, .thread = A, TRACE_VALUES(FUTEX_LABEL, 0x1000, FUTEX_WAIT_BITSET, 0));
    swap(10, 0, A, ENDING_SLEEPING, 0);
    wake(100, 0, 0, A);
    swap(110, 0, 0, ENDING_PREEMPTED, A);
    AT(120, TRACE_LOCK, .thread = A, TRACE_VALUES(4, LOCK_KERNEL_MUTEX));
    AT(130, TRACE_LOCK, .thread = A, TRACE_VALUES(4, LOCK_KERNEL_MUTEX));
    swap(140, 0, A, ENDING_UNINTERRUPTIBLE, 0);
    wake(300, 1, B, A);
    swap(310, 0, 0, ENDING_PREEMPTED, A);
    AT(320, TRACE_LOCK_END, .thread = A, TRACE_VALUES(4));
    end(400);
    assert_int_equal(summary.tallies[TALLY_LOCKS].count, 2);
    assert_int_equal(summary.tallies[TALLY_LOCKS].items[0].total_ns, 200);
    assert_int_equal(summary.tallies[TALLY_LOCKS].items[1].longest->other, B);
}

static void wait_for_futex(int64_t time_ns, uint64_t thread, uint64_t waker, const uint64_t *call)
{
    AT(time_ns, TRACE_ENTER, .thread = thread,
       TRACE_VALUES(FUTEX_LABEL, call[0], call[1], call[2], call[3]));
    swap(time_ns, 0, thread, ENDING_SLEEPING, 0);
    wake(time_ns + 10, 1, waker, thread);
    swap(time_ns + 10, 0, 0, ENDING_PREEMPTED, thread);
}

TEST(a_futexes_number_is_not_taken_for_a_label)
{
    AUTO_BUFFER struct buffer json = {0};
    begin(2);
    for (int64_t i = 1; i <= 8; i++)
        wait_for_futex(100 * i, A, B, (uint64_t[]){0x10 * (uint64_t)i, FUTEX_WAIT, 2, 0});
    end(1000);
    vec_each (slice, &trace.slices)
        if (slice->kind == SLICE_LOCK)
            slice_write_json(&json, &trace, slice);
    assert_non_null(strstr(buffer_text(&json), "\"address\":\"0x80\""));
}

TEST(a_signals_sender_releases_no_lock_and_is_on_no_path)
{
    CLEANUP(critical_path_free) struct critical_path path;
    begin(2);
    wait_for_futex(100, A, B, (uint64_t[]){0x10, FUTEX_WAIT, 2, 0});
    AT(115, TRACE_EXIT, .thread = A, TRACE_VALUES(FUTEX_LABEL, trace_record_signed(-EINTR)));
    end(200);
    assert_int_equal(summary.tallies[TALLY_LOCKS].items[0].total_ns, 10);
    assert_int_equal(summary.tallies[TALLY_LOCKS].items[0].longest->other, 0);
    critical_path_find(&path, &trace, A, excerpt.span);
    assert_int_equal(time_on_path(&path, A, SLICE_BLOCKED), 10);
}

TEST(a_mutex_that_inherits_priority_is_waited_for_without_blocking)
{
    begin(2);
    AT(10, TRACE_ENTER, .thread = A, TRACE_VALUES(FUTEX_LABEL, 0x10, FUTEX_LOCK_PI_PRIVATE));
    AT(50, TRACE_ENTER, 1, .thread = B, TRACE_VALUES(FUTEX_LABEL, 0x10, FUTEX_UNLOCK_PI_PRIVATE));
    AT(60, TRACE_EXIT, .thread = A, TRACE_VALUES(FUTEX_LABEL));
    end(100);
    assert_int_equal(summary.tallies[TALLY_LOCKS].items[0].total_ns, 50);
    assert_int_equal(summary.tallies[TALLY_LOCKS].items[0].longest->other, B);
}

TEST(the_newer_futex_call_is_a_wait_too)
{
    begin(2);
    AT(0, TRACE_LABEL, .text = "futex_wait(uaddr,val)", TRACE_VALUES(2));
    AT(10, TRACE_ENTER, .thread = A, TRACE_VALUES(2, 0x10, FUTEX_WAKE));
    swap(10, 0, A, ENDING_SLEEPING, 0);
    wake(40, 1, B, A);
    end(100);
    assert_int_equal(summary.tallies[TALLY_LOCKS].items[0].total_ns, 30);
}

TEST(a_call_that_only_returns_counts_unless_it_is_a_newborns)
{
    begin(0);
    AT(5, TRACE_THREAD, .thread = A, .text = "t", TRACE_VALUES(ROLE_NEW, 1, A, 1));
    for (int64_t time_ns = 10; time_ns <= 30; time_ns += 10)
        AT(time_ns, TRACE_EXIT, .thread = A,
           TRACE_VALUES(FUTEX_LABEL, trace_record_signed(-EPERM)));
    end(100);
    assert_int_equal(summary.tallies[TALLY_CALLS].items[0].failures, 2);
    assert_int_equal(summary.tallies[TALLY_CALLS].items[0].total_ns, 0);
}

TEST(a_sleep_is_not_for_a_request_that_ended_long_before_it)
{
    CLEANUP(critical_path_free) struct critical_path path;
    begin(1);
    AT(20, TRACE_DISK, .thread = A, TRACE_VALUES(7, 0, WORK_READ, 0, 4096));
    swap(30, 0, A, ENDING_SLEEPING, 0);
    AT(500, TRACE_DISK_END, TRACE_VALUES(7));
    wake(SECOND_NS, 0, 0, A);
    end(SECOND_NS);
    critical_path_find(&path, &trace, A, excerpt.span);
    assert_int_equal(time_on_path(&path, A, SLICE_BLOCKED), SECOND_NS - 30);
}

static void move_to_space(int64_t time_ns, uint64_t thread, uint64_t space)
{
    AT(time_ns, TRACE_THREAD, .thread = thread, .text = "t",
       TRACE_VALUES(ROLE_PRESENT, thread, thread, space));
}

TEST(a_futex_is_one_lock_of_one_kind_for_all_who_share_it)
{
    enum { BARRIER = 0x10, TIMED = 0x20, SHARED = 0x30 };
    begin(3);
    move_to_space(0, B, 2);
    move_to_space(0, C, 3);
    wait_for_futex(100, A, B, (uint64_t[]){BARRIER, FUTEX_WAIT, 2, 0});
    wait_for_futex(200, A, B, (uint64_t[]){BARRIER, FUTEX_WAIT, 4, 0});
    wait_for_futex(300, A, 0, (uint64_t[]){TIMED, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 2, 1});
    wait_for_futex(400, A, C, (uint64_t[]){SHARED, FUTEX_WAIT, 2, 0});
    wait_for_futex(500, B, C, (uint64_t[]){SHARED, FUTEX_WAIT, 2, 0});
    wait_for_futex(600, B, 0, (uint64_t[]){TIMED, FUTEX_WAIT, 2, 1});
    end(700);
    size_t count = 0;
    vec_each (lock, &summary.tallies[TALLY_LOCKS]) {
        const uint64_t address = lock->longest->value;
        assert_int_equal(lock->longest->detail, address == BARRIER ? LOCK_FUTEX : LOCK_MUTEX);
        assert_true(lock->parent || lock->total_ns == (address == TIMED ? 10 : 20));
        count += !lock->parent;
    }
    assert_int_equal(count, 4);
}

TEST(an_end_takes_no_other_requests_beginning_and_no_interval_outlives_its_process)
{
    begin(2);
    move_to_space(0, B, 2);
    AT(10, TRACE_SIGNPOST, 1, .thread = B, TRACE_VALUES(SIGNPOST_BEGIN, 8));
    swap(30, 1, B, ENDING_EXITED, 0);
    for (uint64_t i = 4; i < 10; i++) {
        AT((int64_t)i * 10, TRACE_SIGNPOST, .thread = A, TRACE_VALUES(SIGNPOST_BEGIN, 9, i));
        AT((int64_t)i * 10 + 1, TRACE_SIGNPOST, .thread = A, TRACE_VALUES(SIGNPOST_END, 9, i - 2));
    }
    end(100);
    const struct tally *left = summary.tallies[TALLY_SIGNPOSTS].items, *requests = left + 1;
    assert_int_equal(left->total_ns, 20);
    assert_int_equal(requests->failures, 4);
    assert_int_equal(requests->amount, 4 * 21);
}

TEST(what_ran_longest_meanwhile_is_what_ran_instead)
{
    begin(3);
    swap(10, 0, A, ENDING_PREEMPTED, B);
    swap(20, 0, B, ENDING_SLEEPING, C);
    swap(90, 0, C, ENDING_SLEEPING, A);
    end(100);
    assert_int_equal(summary.tallies[TALLY_DELAYS].items[0].total_ns, 80);
    assert_int_equal(summary.tallies[TALLY_DELAYS].items[0].thread, C);
}

/* The target aborts unless the sums agree and the output is safe. */
TEST(trace_records_in_any_order_are_shown_safely)
{
    for (unsigned round = 0; round < 300; round++) {
        begin(3);
        for (int64_t i = 0; i < 60; i++) {
            struct trace_record record = {random_below(TRACE_CODE_NAME + 1),
                                          (uint32_t)random_below(CPUS), .thread = random_below(5),
                                          .count = (unsigned)random_below(8), .text = "\033(,"};
            for (size_t at = 0; at < record.count; at++)
                record.values[at] =
                    random_below(20) ? random_below(4) : UINT64_MAX >> random_below(64);
            writer.now_ns += (int64_t)random_below(3);
            trace_writer_add(&writer, &record);
            if (record.kind == TRACE_GAP)
                announce(writer.now_ns - START_NS + 1, (unsigned)random_below(4));
        }
        fuzz_trace_records(&writer.bytes);
    }
}

TEST(a_file_of_names_is_read_or_its_fault_is_placed)
{
    static const char sound[] =
        "\xef\xbb\xbf# codes\r\n\r\n 7\tone name \r\n0xffffffff last # of all";
    static const char *const faults[][2] = {
        {"1 a\n2", "line 2 has no name"},
        {"1 a\n\n1 b", "line 3 names a code again"},
        {"4294967296 a", "line 1 has a code of more than 32 bits"},
        {"12x a", "line 1 does not begin with a code"}};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    struct event event = {EVENT_TRACE_RECORDS};
    struct error error;
    begin(0);
    buffer_add_text(&text, sound);
    assert_true(code_names_parse(&text, &bytes, &event.trace_records, &error));
    trace_index_take(&trace, &event);
    end(1);
    assert_string_equal(trace_index_code_name(&trace, 7), "one name");
    assert_string_equal(trace_index_code_name(&trace, UINT32_MAX), "last");
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        text.size = 0;
        buffer_add_text(&text, faults[i][0]);
        assert_false(code_names_parse(&text, &bytes, &event.trace_records, &error));
        assert_string_equal(error.text, faults[i][1]);
    }
    for (unsigned round = 0; round < 500; round++) {
        mangle(&text, sound, sizeof sound - 1);
        fuzz_names(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_thread_has_the_times_that_the_scheduler_gave_it),
        cmocka_unit_test(any_cut_in_time_adds_up_and_agrees_with_the_timeline),
        cmocka_unit_test(a_critical_path_fills_its_interval_and_ends_at_no_wait_for_a_thread),
        cmocka_unit_test(a_path_leads_through_a_waker_to_its_disk),
        cmocka_unit_test(a_gap_is_no_run_wait_call_or_interval),
        cmocka_unit_test(a_missing_switch_leaves_unknown_time),
        cmocka_unit_test(a_wake_up_before_the_switch_is_no_time_blocked),
        cmocka_unit_test(a_futex_that_only_times_out_is_no_lock_and_a_kernels_mutex_is_one),
        cmocka_unit_test(a_futexes_number_is_not_taken_for_a_label),
        cmocka_unit_test(a_signals_sender_releases_no_lock_and_is_on_no_path),
        cmocka_unit_test(a_mutex_that_inherits_priority_is_waited_for_without_blocking),
        cmocka_unit_test(the_newer_futex_call_is_a_wait_too),
        cmocka_unit_test(a_call_that_only_returns_counts_unless_it_is_a_newborns),
        cmocka_unit_test(a_sleep_is_not_for_a_request_that_ended_long_before_it),
        cmocka_unit_test(a_futex_is_one_lock_of_one_kind_for_all_who_share_it),
        cmocka_unit_test(
            an_end_takes_no_other_requests_beginning_and_no_interval_outlives_its_process),
        cmocka_unit_test(what_ran_longest_meanwhile_is_what_ran_instead),
        cmocka_unit_test(trace_records_in_any_order_are_shown_safely),
        cmocka_unit_test(a_file_of_names_is_read_or_its_fault_is_placed),
    };
    return cmocka_run_group_tests(tests, NULL, clean_up);
}
