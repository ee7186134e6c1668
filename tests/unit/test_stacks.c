/* From samples to a report, and the parts of unwinding that need no process. */

#include <stdlib.h>

#include "tests/unit/unit.h"

#include "libcore/base/clock.h"
#include "libcore/instruments/sampler/model/wallclock.h"
#include "libcore/instruments/sampler/report/sample_report.h"
#include "libcore/symbol/arch.h"
#include "libcore/symbol/demangle.h"
#include "libcore/symbol/name_list.h"
#include "libcore/symbol/resymbolize.h"
#include "libcore/symbol/symbols.h"
#include "libcore/unwind/code_module.h"
#include "libcore/unwind/runtime.h"

/* A frame's offset is an index into these. */
static const struct module demo = {.path = "/bin/demo", .load_address = 0x7f0000};
static const struct function functions[] = {
    {"main", &demo}, {"work", &demo}, {"in;ner", &demo}, {NULL, &demo, 0x12}};
static const struct source_location locations[] = {{&functions[0], "demo.c", 12},
                                                   {&functions[1], "demo.c", 40},
                                                   {&functions[2], "demo.c", 8},
                                                   {&functions[3]},
                                                   {&functions[1], "demo.c", 44}};

static const struct source_location *name_frame(UNUSED void *context, struct frame frame)
{
    return &locations[frame.offset];
}

/* `path` has a digit for each frame, innermost first. */
static void add_sample(struct profile *profile, const char *path, uint64_t weight)
{
    struct frame frames[16];
    const size_t depth = strlen(path);
    for (size_t i = 0; i < depth; i++)
        frames[i] = (struct frame){.offset = (uint64_t)(path[i] - '0')};
    profile_take(profile, &(struct event){
                              .kind = EVENT_SAMPLE, .tid = 42, .sample = {frames, depth, weight}});
}

static void write_report(struct buffer *out, const struct profile *profile,
                         void (*write)(struct buffer *, const struct sample_report *))
{
    write(out, &(struct sample_report){
                   profile, {name_frame}, {{42}, "demo"}, "perf", "", MILLISECOND_NS});
}

TEST(the_report_has_the_layout_that_readers_expect)
{
    CLEANUP(profile_free) struct profile profile = {0};
    AUTO_BUFFER struct buffer out = {0};
    profile_take(&profile, &(struct event){.kind = EVENT_THREAD, .tid = 42, .text = "demo"});
    add_sample(&profile, "40", 30);
    add_sample(&profile, "210", 60);
    add_sample(&profile, "310", 10);
    write_report(&out, &profile, sample_write_text);
    assert_ptr_equal(
        strstr(buffer_text(&out), "Analysis of sampling demo (pid 42) every 1 millisecond\n"),
        out.data);
    assert_non_null(strstr(out.data,
                           "\nCall graph:\n"
                           "    100 Thread_42: demo\n"
                           "    + 100 main  (in demo)  demo.c:12\n"
                           "    +   70 work  (in demo)  demo.c:40\n"
                           "    +   ! 60 in;ner  (in demo)  demo.c:8\n"
                           "    +   ! 10 ???  (in demo)  load address 0x7f0000 + 0x12\n"
                           "    +   30 work  (in demo)  demo.c:44\n"
                           "\nTotal number in stack (recursive counted multiple, when >=5):\n"));
    out.size = 0;
    write_report(&out, &profile, sample_write_folded);
    assert_string_equal(buffer_text(&out), "demo-42;main;work 30\n"
                                           "demo-42;main;work;in\\x3bner 60\n"
                                           "demo-42;main;work;???@demo+0x12 10\n");
}

/* Returns the line after a node and its descendants, having checked that those add up. */
static const char *check_node(const char *line, size_t indent, uint64_t *count)
{
    uint64_t sum = 0, child;
    *count = strtoull(line + indent, NULL, 10);
    for (line = strchr(line, '\n') + 1; strspn(line, " +!:|") == indent + 2; sum += child)
        line = check_node(line, indent + 2, &child);
    assert_true(*count > 0 && (sum == 0 || sum == *count));
    return line;
}

TEST(a_parent_is_the_sum_of_its_children)
{
    for (int round = 0; round < 200; round++) {
        CLEANUP(profile_free) struct profile profile = {0};
        AUTO_BUFFER struct buffer out = {0};
        for (int i = 0; i < 30; i++) {
            char path[8] = "";
            for (size_t depth = 1 + random_below(6); depth > 0; depth--)
                path[depth - 1] = (char)('0' + random_below(COUNT_OF(locations)));
            add_sample(&profile, path, 1 + random_below(9));
        }
        write_report(&out, &profile, sample_write_text);
        uint64_t total;
        const char *end =
            check_node(strstr(buffer_text(&out), "graph:\n") + strlen("graph:\n"), 4, &total);
        assert_true(total == profile.weight && *end == '\n');
    }
}

static uint64_t total_of(const struct call_tree *tree, bool own)
{
    uint64_t sum = 0;
    vec_each (node, &tree->nodes)
        sum += own ? node->cost.self.weight : node->location ? 0 : node->cost.total.weight;
    return sum;
}

static void fill_at_random(struct profile *profile, int threads, size_t depth)
{
    struct frame frames[300];
    for (int i = 0; i < threads * 3; i++) {
        const size_t count = 1 + random_below(depth);
        for (size_t at = 0; at < count; at++)
            frames[at] = (struct frame){.offset = random_below(COUNT_OF(locations))};
        profile_take(profile, &(struct event){.kind = EVENT_SAMPLE,
                                              .tid = 1 + i % threads,
                                              .sample = {frames, count, 1 + random_below(50),
                                                         random_below(2)}});
    }
}

TEST(no_shape_loses_or_invents_a_sample)
{
    for (int round = 0; round < 300; round++) {
        CLEANUP(profile_free) struct profile profile = {0};
        struct tree_shape shape = {
            {.collapses_recursion = random_below(2), .max_depth = random_below(6)},
            random_below(2),
            (double)random_below(40),
            (enum merging)random_below(3),
            random_below(4)};
        if (random_below(2))
            vec_push(&shape.filter.charge, random_below(2) ? "work" : "demo");
        fill_at_random(&profile, 1 + (int)random_below(8), 8);
        AUTO_CALL_TREE struct call_tree tree =
            call_tree_build(&profile, (struct namer){name_frame}, &shape);
        assert_int_equal(total_of(&tree, false), profile.weight);
        assert_int_equal(total_of(&tree, true), profile.weight);
        stack_filter_free(&shape.filter);
    }
}

struct walk_check {
    const struct call_tree *tree;
    uint32_t open, entered;
};

static void check_visit(void *context, uint32_t index, bool is_entering)
{
    struct walk_check *check = context;
    const uint32_t parent = check->tree->nodes.items[index].parent;
    assert_int_equal(check->open, is_entering ? parent : index);
    check->open = is_entering ? index : parent;
    check->entered += is_entering;
}

TEST(a_child_is_added_once_and_walked_within_its_parent)
{
    AUTO_CALL_TREE struct call_tree tree = {.max_nodes = 2000};
    AUTO_MAP struct map known = {0};
    for (int i = 0; i < 10000; i++) {
        const uint32_t parent = (uint32_t)random_below(tree.nodes.count + 1) - 1;
        const uint64_t identity = random_below(3), key = (uint64_t)parent << 32 | identity;
        const uint32_t next = tree.nodes.count < 2000 ? (uint32_t)tree.nodes.count : NO_NODE;
        if (!map_find(&known, key))
            map_put(&known, key)->number = next;
        assert_int_equal(call_tree_child(&tree, parent, LEVEL_FUNCTION, identity),
                         map_find(&known, key)->number);
    }
    struct walk_check check = {.tree = &tree, .open = NO_NODE};
    call_tree_walk(&tree, check_visit, &check);
    assert_true(check.entered == 2000 && check.open == NO_NODE);
}

TEST(a_call_that_weighs_nothing_has_its_location)
{
    CLEANUP(profile_free) struct profile profile = {0};
    add_sample(&profile, "0", 9);
    add_sample(&profile, "10", 0);
    AUTO_CALL_TREE struct call_tree tree =
        call_tree_build(&profile, (struct namer){name_frame}, &(struct tree_shape){0});
    assert_int_equal(tree.nodes.count, 3);
    assert_ptr_equal(tree.nodes.items[2].location, &locations[1]);
}

TEST(a_report_of_500_unlike_threads_fits)
{
    CLEANUP(profile_free) struct profile profile = {0};
    AUTO_BUFFER struct buffer out = {0};
    fill_at_random(&profile, 500, 60);
    write_report(&out, &profile, sample_write_text);
    assert_in_range(out.size, 2000, MAX_REPORT_SIZE);
    assert_non_null(strstr(buffer_text(&out), " unlike it\n"));
}

TEST(a_mangled_report_is_named_or_refused_and_stays_text)
{
    CLEANUP(profile_free) struct profile profile = {0};
    AUTO_BUFFER struct buffer report = {0};
    profile_take(&profile, &(struct event){.kind = EVENT_MODULE,
                                           .module = &(struct module){"/bin/demo", 0x7f0000,
                                                                      0x800000, "0123abcd"}});
    add_sample(&profile, "310", 10);
    write_report(&report, &profile, sample_write_text);
    for (int round = 0; round < 1000; round++) {
        AUTO_BUFFER struct buffer text = {0};
        AUTO_BUFFER struct buffer out = {0};
        struct resymbolized counts = {0};
        buffer_add(&text, report.data, report.size - (round % 2 ? random_below(60) : 0));
        for (int i = 0; text.data && i < round % 20; i++)
            text.data[random_below(text.size)] = "\033\n <>?0\\"[random_below(8)];
        const bool is_read = resymbolize(&out, &text, NULL, &counts, &(struct error){0});
        assert_null(strchr(buffer_text(&out), '\033'));
        assert_true(round > 0 || (is_read && counts.unnamed == 4));
    }
}

TEST(the_latest_line_of_a_perf_map_names_an_address)
{
    CLEANUP(name_list_free) struct name_list list = {0};
    buffer_add_text(&list.text,
                    "1000 100 old\r\n\n0x1040 0x10 new one\nnonsense\n2000 10 unfinish");
    assert_true(name_list_parse(&list, false));
    assert_string_equal(name_list_find(&list, 0x1000), "old");
    assert_string_equal(name_list_find(&list, 0x104f), "new one");
    assert_string_equal(name_list_find(&list, 0x1050), "old");
    assert_null(name_list_find(&list, 0x1100));
    assert_null(name_list_find(&list, 0x2000));
}

TEST(time_in_the_kernel_is_not_charged_to_user_code)
{
    struct wallclock clock = {0};
    wallclock_switch(&clock, ACTIVITY_ON_CPU, 0, 0);
    clock.pending_ticks = 10;
    struct tick_split split =
        wallclock_assign_pending(&clock, 10 * MILLISECOND_NS, MILLISECOND_NS, true);
    assert_true(split.seen == 1 && split.unseen == 9);

    /* Time spent waiting for a CPU hides no samples. */
    wallclock_switch(&clock, ACTIVITY_PREEMPTED, 10 * MILLISECOND_NS, 0);
    wallclock_switch(&clock, ACTIVITY_ON_CPU, 19 * MILLISECOND_NS, 0);
    clock.pending_ticks = 10;
    split = wallclock_assign_pending(&clock, 20 * MILLISECOND_NS, MILLISECOND_NS, true);
    assert_true(split.seen == 10 && split.unseen == 0);
    assert_false(wallclock_switch(&clock, ACTIVITY_BLOCKED, 18 * MILLISECOND_NS, 1));
}

TEST(ticks_follow_the_time_awake_whenever_we_look)
{
    struct wallclock clock = {0};
    for (int64_t start_ns = 0; start_ns < SECOND_NS; start_ns += MILLISECOND_NS) {
        wallclock_switch(&clock, ACTIVITY_ON_CPU, start_ns, 0);
        wallclock_switch(&clock, ACTIVITY_BLOCKED, start_ns + MILLISECOND_NS / 10, 0);
        wallclock_tick(&clock, start_ns + MILLISECOND_NS / 5, 1, false);
    }
    assert_in_range(clock.pending_ticks, 99, 101);

    /* Ticks that are made up for are shared out in the same way. */
    clock = (struct wallclock){0};
    wallclock_switch(&clock, ACTIVITY_ON_CPU, 0, 0);
    wallclock_switch(&clock, ACTIVITY_BLOCKED, 30 * MILLISECOND_NS, 0);
    assert_int_equal(wallclock_tick(&clock, 100 * MILLISECOND_NS, 100, false), 30);
}

TEST(calls_and_prologues_are_recognised)
{
    need_x86();
    /* push %rbp; mov %rsp,%rbp; push %r12; push %rbx; sub $0x120,%rsp */
    static const uint8_t prologue[24] = {0x55, 0x48, 0x89, 0xe5, 0x41, 0x54,
                                         0x53, 0x48, 0x81, 0xec, 0x20, 1};
    int64_t distance;
    assert_int_equal(arch_frame_size(prologue, sizeof prologue), 0x130);
    assert_int_equal(
        arch_call_before((uint8_t[]){0, 0, 0, 0xe8, 0xfb, 0xff, 0xff, 0xff}, &distance),
        CALL_DIRECT);
    assert_int_equal(distance, -5);
    assert_int_equal(arch_call_before((uint8_t[]){0, 0, 0, 0, 0, 0x41, 0xff, 0xd4}, &distance),
                     CALL_INDIRECT);
    assert_int_equal(arch_call_before((uint8_t[]){0, 0, 0xff, 0x15, 1, 2, 3, 4}, &distance),
                     CALL_INDIRECT);
    assert_int_equal(arch_call_before((uint8_t[]){0, 0, 0, 0, 0, 0, 0xff, 0xe0}, &distance),
                     CALL_NONE);
}

TEST(names_are_demangled_but_cannot_explode)
{
    static const char *const cases[][2] = {
        {"_ZN2ns3Box4openEi", "ns::Box::open(int)"},
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
        {"pthread_cond_wait@@GLIBC_2.3.2", "pthread_cond_wait"},
        {"_Zbroken", "_Zbroken"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *name = demangle(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
    }
    /* Each parameter is a pair of the one before. */
    AUTO_BUFFER struct buffer bomb = {0};
    buffer_add_text(&bomb, "_Z1f1AIiE");
    for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++)
        buffer_printf(&bomb, "S_IS%c_S%c_E", *digit, *digit);
    AUTO_FREE char *name = demangle(buffer_text(&bomb));
    assert_string_equal(name, bomb.data);
}

TEST(only_long_template_arguments_are_shortened)
{
    static const char *const cases[][2] = {
        {"std::vector<int>::at(long)", "std::vector<int>::at(long)"},
        {"f<std::map<long long, long double> >()", "f<...>()"},
        {"operator<(some_type_of_a_long_name, b<c>)", "operator<(some_type_of_a_long_name, b<c>)"},
        {"catch::<&dyn core::ops::Fn<()> + Sync>", "catch::<...>"},
        {"<alloc::string::String as Drop>::drop", "<alloc::string::String as Drop>::drop"},
        {"ptr::<impl Debug for some::Pointer>::fmt", "ptr::<impl Debug for some::Pointer>::fmt"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *name = shorten_templates(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
    }
}

TEST(a_symbol_is_the_same_before_and_after_its_table_is_sorted)
{
    CLEANUP(symbol_table_free) struct symbol_table table = {0};
    static const struct symbol symbols[] = {
        {64, 8, "last"}, {16, 8, "__libc_pause"}, {0, 40, "wide"}, {16, 8, "pause"}};
    static const char *const names[] = {"wide", "wide", "pause", "", "", "", "", "", "last", ""};
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        vec_push(&table.symbols, symbols[i]);
    for (int round = 0; round < 1000; round++) {
        const uint64_t offset = random_below(80);
        const struct symbol *symbol = symbol_table_find(&table, offset);
        assert_string_equal(symbol ? symbol->name : "", names[offset / 8]);
    }
}

static void count_notice(void *count, const struct event *event)
{
    *(size_t *)count += event->kind == EVENT_NOTICE;
}

TEST(long_names_of_a_runtime_take_bounded_memory)
{
    static const struct runtime_kind kind = {.module_name = "[toy]"};
    char name[1024] = {0};
    size_t notices = 0;
    CLEANUP(runtime_host_free) struct runtime_host host = {.sink = {count_notice, &notices}};
    struct runtime runtime = {.kind = &kind, .host = &host};
    memset(name, 'x', sizeof name - 1);
    for (unsigned line = 1; line <= 70000; line++)
        runtime_frame(&runtime, name, name, line);
    assert_in_range(host.locations.entries.count, 60000, 66000);
    assert_int_equal(notices, 1);
    assert_true(runtime_has_frame(&runtime, runtime_frame(&runtime, name, name, 1)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_report_has_the_layout_that_readers_expect),
        cmocka_unit_test(a_parent_is_the_sum_of_its_children),
        cmocka_unit_test(no_shape_loses_or_invents_a_sample),
        cmocka_unit_test(a_child_is_added_once_and_walked_within_its_parent),
        cmocka_unit_test(a_call_that_weighs_nothing_has_its_location),
        cmocka_unit_test(a_report_of_500_unlike_threads_fits),
        cmocka_unit_test(a_mangled_report_is_named_or_refused_and_stays_text),
        cmocka_unit_test(the_latest_line_of_a_perf_map_names_an_address),
        cmocka_unit_test(time_in_the_kernel_is_not_charged_to_user_code),
        cmocka_unit_test(ticks_follow_the_time_awake_whenever_we_look),
        cmocka_unit_test(calls_and_prologues_are_recognised),
        cmocka_unit_test(names_are_demangled_but_cannot_explode),
        cmocka_unit_test(only_long_template_arguments_are_shortened),
        cmocka_unit_test(a_symbol_is_the_same_before_and_after_its_table_is_sorted),
        cmocka_unit_test(long_names_of_a_runtime_take_bounded_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
