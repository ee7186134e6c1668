/* prof's models, its window, and the disassembler on code of either CPU. */

#include "tests/unit/unit.h"

#include <elf.h>
#include <math.h>

#include "libcore/base/clock.h"
#include "libcore/profile/annotation.h"
#include "libcore/profile/comparison.h"
#include "libcore/profile/folded.h"
#include "libcore/profile/naming/stack_interner.h"
#include "libcore/profile/timeline.h"
#include "libcore/session/window.h"
#include "libcore/symbol/disassembly.h"

#define AUTO_LOG CLEANUP(sample_log_free)

enum { LABELS = 6, THREADS = 5, START_NS = 1000 };

static const struct stack_filter plain;

static void begin(struct sample_log *log)
{
    sample_log_init(log);
    sample_log_take(log, &(struct event){EVENT_READY, START_NS, .label = {0, "", ""}});
    sample_log_take(log, &(struct event){EVENT_SETUP, .setup = &(struct sampling_setup){
                                                          "cpu-time", MILLISECOND_NS}});
}

static struct symbolizer *with_labels(void)
{
    struct symbolizer *symbolizer = symbolizer_new(NULL);
    for (int i = 0; i < LABELS; i++)
        symbolizer_take(symbolizer,
                        &(struct event){EVENT_LABEL, .text = (char[]){(char)('a' + i), '\0'}});
    return symbolizer;
}

static struct event random_sample(struct frame *frames, int64_t time_ns)
{
    const size_t depth = 1 + random_below(LABELS);
    const pid_t tid = 1 + (pid_t)random_below(THREADS);
    for (size_t i = 0; i < depth; i++)
        frames[i] = (struct frame){random_below(LABELS), MODULE_LABEL};
    return (struct event){EVENT_SAMPLE, time_ns, 1 + tid / 3 * 2, tid,
                          .sample = {frames, depth, 1 + random_below(9), random_below(2),
                                     .cpu = (unsigned)random_below(3)}};
}

static void fill_at_random(struct sample_log *log)
{
    struct symbolizer *symbolizer = with_labels();
    struct stack_interner *interner =
        stack_interner_new(symbolizer, (struct event_sink){sample_log_take, log});
    struct frame frames[LABELS];
    begin(log);
    for (int64_t i = 10; i < 1000; i++) {
        const struct event event = random_sample(frames, START_NS + i * MILLISECOND_NS);
        stack_interner_take(interner, &event);
    }
    stack_interner_free(interner);
    symbolizer_free(symbolizer);
    assert_null(log->fault);
}

TEST(any_cut_in_time_loses_and_doubles_nothing)
{
    AUTO_LOG struct sample_log log;
    fill_at_random(&log);
    for (int round = 0; round < 50; round++) {
        const int64_t cut_ns = 1 + (int64_t)random_below(SECOND_NS);
        CLEANUP(profile_free)
        struct profile before =
            sample_log_profile(&log, (struct sample_range){0, cut_ns}, round % 2);
        CLEANUP(profile_free)
        struct profile after = sample_log_profile(&log, (struct sample_range){cut_ns}, false);
        assert_int_equal(before.weight + after.weight, log.weight);
    }
}

TEST(in_any_order_of_levels_children_add_up_to_their_parent)
{
    AUTO_LOG struct sample_log log;
    fill_at_random(&log);
    CLEANUP(profile_free)
    struct profile profile = sample_log_profile(&log, (struct sample_range){0}, true);
    const struct profile_source source = {&profile, &log.setup, log.stacks.list.namer, &plain};
    for (int round = 0; round < 50; round++) {
        const struct levels levels = {
            {random_below(LEVEL_LINE), random_below(LEVEL_LINE), random_below(LEVEL_LINE)}, 3};
        AUTO_CALL_TREE struct call_tree tree = call_tree_by_levels(&source, &levels);
        AUTO_MAP struct map sums = {0};
        vec_each (node, &tree.nodes) {
            map_put(&sums, node->parent)->number += node->cost.self.weight;
            assert_in_range(node->cost.total.weight, node->cost.self.weight,
                            node->parent == NO_NODE
                                ? log.weight
                                : tree.nodes.items[node->parent].cost.total.weight);
        }
        map_each (slot, &sums)
            assert_int_equal(slot->value.number,
                             slot->key == NO_NODE ? log.weight
                                                  : tree.nodes.items[slot->key].cost.self.weight);
    }
}

TEST(a_timeline_of_any_width_holds_all_the_weight)
{
    AUTO_LOG struct sample_log log;
    fill_at_random(&log);
    AUTO_TIMELINE struct timeline timeline = timeline_build(&log, &plain, false);
    assert_int_equal(timeline.tracks.count, THREADS);
    vec_each (track, &timeline.tracks) {
        const size_t width = 1 + random_below(3000);
        const struct track *one = track;
        AUTO_FREE struct bin *bins = timeline_bins(&timeline, &one, 1, 0, log.length_ns, width);
        double running = 0, blocked = 0;
        for (size_t i = 0; i < width; i++) {
            running += bins[i].running;
            blocked += bins[i].blocked;
            assert_true(bins[i].depth <= LABELS + 1e-6);
        }
        assert_int_equal(llround(running), track->running_weight);
        assert_int_equal(llround(running + blocked), track->weight);
    }
}

static void take_into_interner(void *interner, const struct event *event)
{
    stack_interner_take(interner, event);
}

TEST(a_window_forgets_old_samples_and_ended_threads_but_not_names)
{
    CLEANUP(window_free) struct window window = {SECOND_NS};
    AUTO_LOG struct sample_log log;
    const struct frame frame = {0, MODULE_LABEL};
    window_take(&window, &(struct event){EVENT_THREAD, 0, 7, 7, .text = "elder"});
    for (int64_t i = 1; i <= 400; i++) {
        const pid_t tid = 8 + (pid_t)i % 2;
        window_take(&window, &(struct event){EVENT_THREAD, 0, 7, tid, .text = "brief"});
        window_take(&window, &(struct event){EVENT_SAMPLE, i * SECOND_NS / 4, 7, tid,
                                             .sample = {&frame, 1, 1, true}});
        window_take(&window, &(struct event){EVENT_EXIT, 0, 7, tid});
        window_take(&window, &(struct event){EVENT_TICKS, i * SECOND_NS / 4});
    }
    assert_int_equal(window.threads.count, 1);
    assert_int_equal(window.start_ns, 99 * SECOND_NS);

    struct symbolizer *symbolizer = with_labels();
    struct stack_interner *interner =
        stack_interner_new(symbolizer, (struct event_sink){sample_log_take, &log});
    begin(&log);
    window_replay(&window, (struct event_sink){take_into_interner, interner});
    stack_interner_free(interner);
    symbolizer_free(symbolizer);
    assert_int_equal(log.samples.count, 4);
    /* An id that is used again is another thread. */
    assert_int_equal(log.threads.count, 5);
    assert_string_equal(log.threads.items[log.threads.items[4].leader].name, "elder");
}

static uint64_t draw_count(void)
{
    uint64_t count = 0;
    for (int i = 0; i < 4000; i++)
        count += random_below(40) == 0;
    return count;
}

TEST(chance_passes_for_a_change_about_once_in_twenty)
{
    enum { FUNCTIONS = 400 };
    struct sample_log logs[2];
    struct profile profiles[2];
    struct call_tree sides[2];
    CLEANUP(comparison_free) struct comparison comparison = {0};
    size_t alarms = 0;
    for (size_t side = 0; side < 2; side++) {
        AUTO_BUFFER struct buffer text = {0};
        for (int i = 0; i < FUNCTIONS; i++)
            buffer_printf(&text, "f%d %d\n", i, (int)draw_count());
        sample_log_init(&logs[side]);
        assert_true(folded_read(&logs[side], &text, &(struct error){0}));
        profiles[side] = sample_log_profile(&logs[side], (struct sample_range){0}, false);
        sides[side] =
            call_tree_by_levels(&(struct profile_source){&profiles[side], &logs[side].setup,
                                                         logs[side].stacks.list.namer, &plain},
                                &(struct levels){{LEVEL_FUNCTION}, 1});
    }
    assert_true(comparison_build(&comparison, &sides[0], &sides[1], false, &(struct error){0}));
    vec_each (change, &comparison.changes)
        alarms += fabs(change->self.after - change->self.before) > change->self.error;
    assert_in_range(alarms, FUNCTIONS / 50, FUNCTIONS / 12);
    assert_null(comparison_regression(&comparison, 1));
    for (size_t side = 0; side < 2; side++) {
        call_tree_free(&sides[side]);
        profile_free(&profiles[side]);
        sample_log_free(&logs[side]);
    }
}

static instruction_list decoded(int machine, const void *bytes, size_t size)
{
    instruction_list list = {0};
    assert_true(
        disassemble(&list, &(struct function_code){machine, 0, bytes, size}, 0x1000, false));
    return list;
}

TEST(arm_code_has_its_traits_and_loops)
{
    static const struct {
        uint32_t word;
        unsigned traits;
    } code[] = {
        {0x9ac10c00, TRAIT_DIVIDES},                  /* sdiv x0, x0, x1 */
        {0x9e620000, TRAIT_CONVERTS},                 /* scvtf d0, x0 */
        {0xc85ffc20, TRAIT_LOCKS},                    /* ldaxr x0, [x1] */
        {0x9b017c00, 0},                              /* mul x0, x0, x1 */
        {0xb5ffffa2, TRAIT_JUMPS | TRAIT_HAS_TARGET}, /* cbnz x2, the scvtf */
        {0xf94007e0, TRAIT_USES_SLOT},                /* ldr x0, [sp, #8] */
        {0x54ffff41, TRAIT_JUMPS | TRAIT_HAS_TARGET}, /* b.ne, the sdiv */
        {0xf8e00020, TRAIT_LOCKS},                    /* ldaddal x0, x0, [x1] */
        {0xd65f03c0, TRAIT_LEAVES},                   /* ret */
    };
    uint32_t words[COUNT_OF(code)];
    for (size_t i = 0; i < COUNT_OF(code); i++)
        words[i] = code[i].word;
    instruction_list list = decoded(EM_AARCH64, words, sizeof words);
    assert_int_equal(list.count, COUNT_OF(code));
    for (size_t i = 0; i < COUNT_OF(code); i++)
        assert_int_equal(list.items[i].traits & ~(unsigned)TRAIT_UNKNOWN, code[i].traits);
    loop_list loops = loops_find(&list);
    assert_int_equal(loops.count, 2);
    assert_true(loops.items[0].first == 1 && loops.items[0].last == 4 && loops.items[0].level == 0);
    assert_true(loops.items[1].first == 0 && loops.items[1].last == 6 && loops.items[1].level == 1);
    vec_free(&loops);
    vec_free(&list);
}

TEST(a_jump_back_to_a_shared_ending_is_no_loop)
{
    /* je over the ret; ret; nop; jmp to the ret */
    instruction_list list = decoded(EM_X86_64, "\x74\x01\xc3\x90\xeb\xfc", 6);
    loop_list loops = loops_find(&list);
    assert_int_equal(list.items[3].target, 0x1002);
    assert_int_equal(loops.count, 0);
    vec_free(&loops);
    vec_free(&list);
}

TEST(what_follows_an_unknown_instruction_is_not_garbled)
{
    /* vpcmpeqb k0, ymm16, [rdi + 32]; kmovd eax, k0; je over a bad opcode and a nop; ret */
    static const char code[] =
        "\x62\xf3\x7d\x20\x3f\x47\x01\x00\xc5\xfb\x93\xc0\x74\x02\x06\x90\xc3";
    static const uint32_t sizes[] = {8, 4, 2, 2, 1};
    instruction_list list = decoded(EM_X86_64, code, sizeof code - 1);
    assert_int_equal(list.count, COUNT_OF(sizes));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_int_equal(list.items[i].size, sizes[i]);
    vec_free(&list);
}

TEST(any_bytes_are_covered_once_and_their_loops_do_not_collide)
{
    static const int machines[] = {EM_X86_64, EM_386, EM_AARCH64};
    for (int round = 0; round < 300; round++) {
        char bytes[200];
        const size_t size = 1 + random_below(sizeof bytes);
        uint64_t next = 0x1000;
        for (size_t i = 0; i < size; i++)
            bytes[i] = (char)(random_below(3) ? random_below(256) : 0x75);
        instruction_list list = decoded(machines[round % 3], bytes, size);
        loop_list loops = loops_find(&list);
        vec_each (instruction, &list) {
            assert_int_equal(instruction->offset, next);
            next += instruction->size;
        }
        assert_int_equal(next, 0x1000 + size);
        vec_each (a, &loops)
            vec_each (b, &loops)
                assert_true(a == b || a->level != b->level || a->last < b->first ||
                            b->last < a->first);
        vec_free(&loops);
        vec_free(&list);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_cut_in_time_loses_and_doubles_nothing),
        cmocka_unit_test(in_any_order_of_levels_children_add_up_to_their_parent),
        cmocka_unit_test(a_timeline_of_any_width_holds_all_the_weight),
        cmocka_unit_test(a_window_forgets_old_samples_and_ended_threads_but_not_names),
        cmocka_unit_test(chance_passes_for_a_change_about_once_in_twenty),
        cmocka_unit_test(arm_code_has_its_traits_and_loops),
        cmocka_unit_test(a_jump_back_to_a_shared_ending_is_no_loop),
        cmocka_unit_test(what_follows_an_unknown_instruction_is_not_garbled),
        cmocka_unit_test(any_bytes_are_covered_once_and_their_loops_do_not_collide),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
