/* Copy plans, run on our own memory, and the reading of what they have copied. */

#include <unistd.h>

#include "libcore/linux/copy_plan/builder.h"
#include "libcore/linux/copy_plan/collector.h"
#include "libcore/linux/copy_plan/runner.h"
#include "libcore/unwind/runtime_memory.h"
#include "tests/unit/unit.h"

struct node {
    struct node *next;
    const char *name;
    uint64_t number;
};

enum { NODE = COPY_FIRST_OWN, NAME };

static struct copy_result result;

static struct memory_copies run(const struct copy_plan *plan, struct copy_collector *collector)
{
    copy_plan_run(plan, (struct copied_thread){.tid = getpid()}, &result);
    for (size_t i = 0; i < result.count; i++)
        copy_collector_add(collector, &result.pieces[i]);
    return copy_collector_list(collector);
}

static struct copy_plan plan_list(const struct node *first)
{
    struct copy_plan plan = {0};
    copy_plan_set(&plan, COPY_ROOT, constant((uintptr_t)first));
    copy_plan_set(&plan, NODE, at(COPY_ROOT, 0));
    COPY_WHILE (&plan, NODE, COPY_IS_NOT, constant(0)) {
        copy_plan_follow(&plan, NAME, at(NODE, offsetof(struct node, name)));
        COPY_IF_NEW (&plan, NAME)
            copy_plan_text(&plan, at(NAME, 0));
        copy_plan_bytes(&plan, at(NODE, 0), sizeof *first);
        copy_plan_follow(&plan, NODE, at(NODE, offsetof(struct node, next)));
    }
    return plan;
}

TEST(reads_give_the_moment_of_the_copy)
{
    static char name[] = "first";
    static struct node nodes[3] = {{.next = &nodes[1], .name = name, .number = 1},
                                   {.next = &nodes[2], .name = name, .number = 2},
                                   {.name = NULL, .number = 3}};
    static uint64_t uncopied = 7;
    CLEANUP(copy_collector_free) struct copy_collector collector = {0};
    CLEANUP(runtime_memory_free) struct runtime_memory memory = {0};
    const struct copy_plan plan = plan_list(nodes);
    const struct memory_copies copies = run(&plan, &collector);
    assert_int_equal(copies.count, 4);
    assert_int_equal(copies.root, (uintptr_t)nodes);

    strcpy(name, "other");
    nodes[1].number = 20;
    char text[16];
    struct node pair[2];
    runtime_memory_begin(&memory, getpid(), copies);
    assert_true(runtime_read_string(&memory, (uintptr_t)name, text, sizeof text));
    assert_string_equal(text, "first");
    assert_int_equal(runtime_word(&memory, (uintptr_t)&nodes[1].number), 2);
    assert_int_equal(runtime_word(&memory, (uintptr_t)&uncopied), 7);
    assert_false(runtime_read_frames(&memory, (uintptr_t)&uncopied, text, sizeof uncopied));
    /* Past the end of a copy, only while what was copied is still there. */
    assert_true(runtime_read(&memory, (uintptr_t)&nodes[0], pair, sizeof pair));
    assert_false(runtime_read(&memory, (uintptr_t)&nodes[1], pair, sizeof pair));
}

TEST(a_cycle_is_given_up)
{
    static struct node node = {.next = &node, .name = "loop"};
    CLEANUP(copy_collector_free) struct copy_collector collector = {0};
    const struct copy_plan plan = plan_list(&node);
    assert_in_range(run(&plan, &collector).count, COPY_PIECE_STEPS, COPY_PIECES * COPY_PIECE_STEPS);
    assert_int_equal(result.count, COPY_PIECES);
}

TEST(a_huge_length_is_cut_and_a_gap_ends_the_copies)
{
    static char large[2 * COPY_MAX_SIZE];
    CLEANUP(copy_collector_free) struct copy_collector collector = {0};
    struct copy_plan plan = {0};
    copy_plan_set(&plan, COPY_ROOT, constant((uintptr_t)large));
    copy_plan_set(&plan, NODE, constant(INT64_MAX));
    for (int i = 0; i < 3; i++)
        copy_plan_array(&plan, at(COPY_ROOT, i), 8, NODE);
    const struct memory_copies copies = run(&plan, &collector);
    assert_int_equal(copies.count, 3);
    assert_int_equal(copies.items[2].size, COPY_MAX_SIZE);
    assert_int_equal(result.count, 3);

    copy_collector_add(&collector, &result.pieces[0]);
    copy_collector_add(&collector, &result.pieces[2]);
    assert_int_equal(copy_collector_list(&collector).count, 1);
}

enum { SAMPLES = 100000 };

static uint64_t count_copies(__u64 debt_ns, uint64_t cost_ns)
{
    uint64_t copies = 0;
    for (int i = 0; i < SAMPLES; i++) {
        if (copy_budget_begin(&debt_ns)) {
            copy_budget_end(&debt_ns, cost_ns);
            copies++;
        }
    }
    return copies;
}

TEST(copies_keep_to_14_microseconds_a_sample_and_slow_ones_to_less)
{
    assert_int_equal(count_copies(0, 14000), SAMPLES);
    assert_in_range(count_copies(0, 100000) * 100000 / SAMPLES, 13900, 14100);
    assert_in_range(count_copies(0, 400000) * 400000 / SAMPLES, 2500, 5000);

    /* It is charged 2 ms and five times its excess, which leaves 9.25 ms to be paid off. */
    __u64 debt_ns = 0;
    copy_budget_end(&debt_ns, 1000000000);
    assert_in_range(SAMPLES - count_copies(debt_ns, 10000), 1, 9250 / 14 + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_give_the_moment_of_the_copy),
        cmocka_unit_test(a_cycle_is_given_up),
        cmocka_unit_test(a_huge_length_is_cut_and_a_gap_ends_the_copies),
        cmocka_unit_test(copies_keep_to_14_microseconds_a_sample_and_slow_ones_to_less),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
