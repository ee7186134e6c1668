/* probe's parsers, and its models on programs that are made up. */

#include "tests/unit/unit.h"

#include "libcore/instruments/probe/model/call_cells.h"
#include "libcore/instruments/probe/model/condition.h"
#include "libcore/instruments/probe/model/groups.h"
#include "libcore/instruments/probe/operand.h"
#include "libcore/instruments/probe/preloaded_calls.h"
#include "libcore/linux/arch.h"
#include "libcore/symbol/probeable.h"
#include "tests/fuzz/targets.h"

enum { FUNCTIONS = 5, FUNCTION_SIZE = 0x100, MAX_DEPTH = 12, THREADS = 2, TOP = 1 << 20 };
enum { AT_ENTRY, AT_RETURN, AT_JUMP, SITES_EACH };

/* Each function has a frame of its own size, and may end with a jump to the next. */
struct machine {
    struct probe_set set;
    struct pairing pairing;
    bool has_goroutines; /* its threads are those, and each hit comes on any real thread */
    uint64_t calls[FUNCTIONS][FUNCTIONS], self_ns[FUNCTIONS], total_ns[FUNCTIONS];
    struct made_up_thread {
        struct made_up_call {
            uint32_t function;
            uint64_t sp, link;
            bool has_jumped;
        } calls[MAX_DEPTH];
        size_t depth;
        uint64_t now_ns;
    } threads[THREADS];
};

static void add_functions(struct probe_set *set, struct call_counts *counts)
{
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        const uint64_t start = (uint64_t)i * FUNCTION_SIZE;
        vec_push(&set->probes, (struct probe){PROVIDER_PID, "", "", NULL, true, true,
                                              .offset = start, .size = FUNCTION_SIZE});
        vec_push(&set->sites, (struct site){i, true, .offset = start});
        vec_push(&set->sites, (struct site){i, false, EXIT_BY_RETURN, .offset = start + 8});
        vec_push(&set->sites, (struct site){i, false, EXIT_BY_JUMP, .offset = start + 16,
                                            (uint64_t)(i + 1) % FUNCTIONS * FUNCTION_SIZE});
        call_counts_add_function(counts, (struct counted_function){"f", "", "", start});
    }
}

static void pass(struct machine *machine, struct made_up_thread *thread, uint32_t location)
{
    const struct made_up_call *call = &thread->calls[thread->depth - 1];
    const uint32_t site = call->function * SITES_EACH + location;
    const uint32_t number = (uint32_t)(thread - machine->threads) + 1;
    pairing_take(
        &machine->pairing,
        &(struct hit){thread->now_ns, .sp = call->sp, .ip = machine->set.sites.items[site].offset,
                      .link = call->link, .site = site,
                      .stack = machine->has_goroutines ? number * 0x1000 : 0,
                      .task = machine->has_goroutines ? (uint32_t)random_below(3) : number},
        0, UINT64_MAX);
}

static void work(struct machine *machine, struct made_up_thread *thread)
{
    const uint64_t ns = random_below(100);
    unsigned under_way = 0;
    thread->now_ns += ns;
    machine->self_ns[thread->calls[thread->depth - 1].function] += ns;
    for (size_t i = 0; i < thread->depth; i++)
        under_way |= 1U << thread->calls[i].function;
    for (size_t i = 0; i < FUNCTIONS; i++)
        machine->total_ns[i] += under_way >> i & 1 ? ns : 0;
}

static void enter(struct machine *machine, struct made_up_thread *thread, struct made_up_call call)
{
    if (thread->depth)
        machine->calls[thread->calls[thread->depth - 1].function][call.function]++;
    thread->calls[thread->depth++] = call;
    pass(machine, thread, AT_ENTRY);
}

static void drop_jumpers(struct made_up_thread *thread)
{
    while (thread->depth && thread->calls[thread->depth - 1].has_jumped)
        thread->depth--;
}

static void take_step(struct machine *machine, struct made_up_thread *thread)
{
    if (thread->depth > 1 && random_below(10) == 0) {
        thread->depth = 1 + random_below(thread->depth - 1);
        drop_jumpers(thread);
    }
    if (!thread->depth) {
        enter(machine, thread, (struct made_up_call){0, TOP, 1});
        return;
    }
    struct made_up_call *call = &thread->calls[thread->depth - 1];
    const uint64_t choice = thread->depth == MAX_DEPTH ? 0 : random_below(6);
    work(machine, thread);
    if (choice < 2) {
        pass(machine, thread, AT_RETURN);
        thread->depth--;
        drop_jumpers(thread);
    } else if (choice == 2) {
        pass(machine, thread, AT_JUMP);
        call->has_jumped = true;
        enter(machine, thread,
              (struct made_up_call){(call->function + 1) % FUNCTIONS, call->sp, call->link});
    } else {
        enter(machine, thread,
              (struct made_up_call){(uint32_t)random_below(FUNCTIONS),
                                    call->sp - 16 * (uint64_t)(call->function + 1),
                                    random_below(3)});
    }
}

static void check_graph(const struct machine *machine, struct call_counts *counts)
{
    CLEANUP(call_summary_free) struct call_summary summary;
    uint64_t self_ns = 0, unseen = 0;
    call_summary_build(&summary, counts);
    for (size_t i = 0; i < (size_t)FUNCTIONS * FUNCTIONS; i++)
        unseen += machine->calls[i / FUNCTIONS][i % FUNCTIONS];
    vec_each (edge, &summary.edges) {
        assert_int_equal(edge->calls, machine->calls[edge->caller - counts->functions.items]
                                                    [edge->function - counts->functions.items]);
        unseen -= edge->calls;
    }
    vec_each (totals, &summary.functions) {
        const ptrdiff_t function = totals->function - counts->functions.items;
        assert_int_equal(totals->self_ns, machine->self_ns[function]);
        assert_int_equal(totals->total_ns, machine->total_ns[function]);
        self_ns += totals->self_ns;
    }
    assert_int_equal(unseen, 0);
    assert_int_equal(self_ns, summary.total_ns);
}

TEST(calls_tail_calls_and_longjmps_in_any_order_give_the_graph_that_was_run)
{
    for (int round = 0; round < 200; round++) {
        CLEANUP(call_counts_free) struct call_counts counts = {0};
        struct machine machine = {.has_goroutines = round % 2};
        const struct probe_options options = {&machine.set, true};
        machine.pairing = (struct pairing){&options, .counts = &counts};
        add_functions(&machine.set, &counts);
        for (int step = 0; step < 200; step++)
            take_step(&machine, &machine.threads[random_below(THREADS)]);
        check_graph(&machine, &counts);
        assert_false(counts.has_stack_switches);
        pairing_free(&machine.pairing);
        probe_set_free(&machine.set);
    }
}

static void note_entry(void *entry, const struct paired_hit *paired)
{
    *(uint64_t *)entry = paired->entry ? paired->entry->time_ns : 0;
}

TEST(a_return_has_no_entry_after_a_loss_or_an_exec)
{
    static const struct hit returns[] = {
        {.site = AT_RETURN}, {.site = AT_RETURN, .lost = 1}, {.site = AT_RETURN, .generation = 1}};
    CLEANUP(probe_set_free) struct probe_set set = {0};
    CLEANUP(call_counts_free) struct call_counts counts = {0};
    add_functions(&set, &counts);
    for (size_t i = 0; i < COUNT_OF(returns); i++) {
        uint64_t entered_ns = 1;
        struct pairing pairing = {&(struct probe_options){&set, true}, note_entry, &entered_ns};
        pairing_take(&pairing, &(struct hit){7}, 0, UINT64_MAX);
        pairing_take(&pairing, &returns[i], 0, UINT64_MAX);
        assert_int_equal(entered_ns, i ? 0 : 7);
        pairing_free(&pairing);
    }
}

TEST(a_return_finds_its_entry_among_coroutines_on_any_stack_and_thread)
{
    enum { COROUTINES = 6, STACK_SIZE = 1 << 14 };
    CLEANUP(probe_set_free) struct probe_set set = {0};
    CLEANUP(call_counts_free) struct call_counts counts = {0};
    uint64_t entries[COROUTINES][MAX_DEPTH], depths[COROUTINES] = {0}, entered_ns;
    struct pairing pairing = {&(struct probe_options){&set, true}, note_entry, &entered_ns};
    add_functions(&set, &counts);
    for (uint64_t now_ns = 1; now_ns < 20000; now_ns++) {
        const size_t which = random_below(COROUTINES);
        const bool returns = depths[which] == MAX_DEPTH || (depths[which] && random_below(2));
        const uint64_t level = returns ? --depths[which] : depths[which]++;
        pairing_take(&pairing,
                     &(struct hit){.time_ns = now_ns,
                                   .sp = TOP - which * STACK_SIZE - level * 32,
                                   .site = returns ? AT_RETURN : AT_ENTRY,
                                   .task = (uint32_t)random_below(THREADS)},
                     0, UINT64_MAX);
        if (returns)
            assert_int_equal(entered_ns, entries[which][level]);
        entries[which][level] = now_ns;
    }
    assert_true(pairing.has_seen_switch);
    pairing_free(&pairing);
}

/* One point with two arguments. */
static void add_point(struct probe_set *set)
{
    const struct fetch whole = operand_parse("$0");
    vec_push(&set->probes, (struct probe){PROVIDER_USDT, "", "", "", .argument_count = 2});
    vec_push(&set->sites, (struct site){.plan.arguments = {whole, whole}});
    for (int i = 0; i < 2; i++)
        vec_push(&set->arguments, (struct probe_argument){.type = "long"});
}

enum { NO, MAYBE, YES };

/* Writes one with only the brackets that it needs, and says what it is for arg0 = 2 and no arg1. */
static int make_condition(struct buffer *text, int depth, int binding)
{
    static const char *const comparisons[] = {"==", "!=", "<", "<=", ">", ">=", "&"};
    const int kind = depth ? (int)random_below(4) : 3;
    if (kind == 3) {
        const uint64_t which = random_below(7), other = random_below(4), argument = random_below(5);
        const bool truths[] = {other == 2, other != 2, other > 2,       other >= 2,
                               other < 2,  other <= 2, (other & 2) != 0};
        buffer_printf(text, "arg%d %s %d", !argument, comparisons[which], (int)other);
        return !argument ? MAYBE : truths[which] ? YES : NO;
    }
    if (kind == 2) {
        buffer_add_text(text, random_below(2) ? "not " : "!");
        return YES - make_condition(text, depth - 1, kind);
    }
    buffer_add_text(text, kind < binding ? "(" : "");
    const int left = make_condition(text, depth - 1, kind);
    buffer_add_text(text, random_below(2) ? (kind ? " and " : " or ") : kind ? "&&" : "||");
    const int right = make_condition(text, depth - 1, kind);
    buffer_add_text(text, kind < binding ? ")" : "");
    return kind ? MIN(left, right) : MAX(left, right);
}

static bool holds_for_two(const char *text)
{
    CLEANUP(probe_set_free) struct probe_set set = {0};
    CLEANUP(condition_free) struct condition condition = {0};
    AUTO_FREE struct hit *hit = alloc_zeroed(1, HIT_SIZE((struct hit_shape){2}));
    struct error error;
    add_point(&set);
    hit->values[0] = 2;
    hit->missing = 1 << 1;
    assert_true(condition_parse(&condition, text, &error));
    assert_true(condition_bind(&condition, &set, &(struct probe_options){&set}, &error));
    return condition_holds(&condition, &(struct paired_hit){&set, set.probes.items, hit, hit});
}

TEST(a_condition_has_the_usual_precedence_and_what_is_unknown_is_never_true)
{
    AUTO_BUFFER struct buffer text = {0};
    for (int round = 0; round < 3000; round++) {
        text.size = 0;
        const int truth = make_condition(&text, 4, 0);
        assert_int_equal(holds_for_two(buffer_text(&text)), truth == YES);
    }
    assert_true(holds_for_two("4K == 0x1000 and 1.5ms == 1500000 and -1 < 0 and 1G == 1024M"));
    assert_true(holds_for_two("'a\\'b' == \"a'b\" and 'abc' ~ 'a*' and EPERM == 'EPERM'"));
}

TEST(every_value_is_in_the_bin_that_counts_it)
{
    CLEANUP(probe_set_free) struct probe_set set = {0};
    const struct field value = {FIELD_ARGUMENT};
    AUTO_FREE struct hit *hit = alloc_zeroed(1, HIT_SIZE((struct hit_shape){2}));
    add_point(&set);
    for (int round = 0; round < 200; round++) {
        CLEANUP(grouping_free) struct grouping grouping = {.value = &value, .has_histograms = true};
        int64_t values[20] = {round % 2 ? INT64_MIN : -1, round % 3 ? INT64_MAX : 0};
        __int128 sum = 0;
        size_t binned = 0;
        for (size_t i = 0; i < COUNT_OF(values); i++) {
            values[i] = i < 2 ? values[i] : (int64_t)random_below(UINT64_MAX) >> random_below(64);
            hit->values[0] = (uint64_t)values[i];
            sum += values[i];
            grouping_take(&grouping, &(struct paired_hit){&set, set.probes.items, hit, hit});
        }
        const struct group *group = grouping.groups.items[0];
        for (int bin = 0; bin < (int)group->bins.counts.count; bin++) {
            uint64_t count = 0;
            for (size_t i = 0; i < COUNT_OF(values); i++)
                count += values[i] >= bin_least(group->bins.first + bin) &&
                         values[i] <= bin_most(group->bins.first + bin);
            assert_int_equal(group->bins.counts.items[bin], count);
            binned += count;
        }
        assert_int_equal(binned, COUNT_OF(values));
        assert_true(group->sum == sum);
    }
}

TEST(an_operand_is_read_as_its_assembler_meant_it)
{
    static const struct {
        const char *text, *base, *index;
        struct fetch fetch;
    } cases[] = {
        {"4@$-5", "", "", {-5, 4, FETCH_VALUE}},
        {"8@counter(%rip)", "", ""},
        {"3@$1", "", ""},
#ifdef __x86_64__
        {"-4@%edi", "rdi", "", {0, 4, FETCH_VALUE, .is_signed = true}},
        {"1@%r8b", "r8", "", {0, 1, FETCH_VALUE}},
        {"1@%ah", "", ""},
        {"8@-8(%rbp,%rax,4)", "rbp", "rax", {-8, 8, FETCH_MEMORY, .scale = 4}},
        {"2@0x10(,%rdx,8)", "", "rdx", {16, 2, FETCH_MEMORY, .scale = 8}},
        {"8@%fs:16", "", ""},
#else
        {"-4@x1", "x1", "", {0, 4, FETCH_VALUE, .is_signed = true}},
        {"8@[sp, 12]", "sp", "", {12, 8, FETCH_MEMORY}},
        {"8@[x0, x1]", "x0", "x1", {0, 8, FETCH_MEMORY, .scale = 1}},
#endif
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fetch expected = cases[i].fetch, fetch = operand_parse(cases[i].text);
        expected.base = (__u8)arch_register_word(cases[i].base);
        expected.index = (__u8)arch_register_word(cases[i].index);
        expected.text = fetch.text;
        assert_memory_equal(&fetch, &expected, sizeof fetch);
    }
}

TEST(an_operand_may_name_a_variable)
{
    static const struct {
        const char *text, *name;
        int64_t offset;
    } cases[] = {
        {"-4@counter(%rip)", "counter"},
        {"8@16+a.1(%rip)", "a.1", 16},
        {"8@a+16(%rip)", "a", 16},
        {"8@-4+a(%rip)", "a", -4},
        {"8@a-4(%rip)", "a", -4},
        {"8@16(%rip)"},
        {"8@a(%rax)"},
        {"8@a+b(%rip)"},
        {"8@4+a+4(%rip)"},
        {"8f@a(%rip)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char name[MAX_OPERAND_SIZE];
        const struct fetch fetch = operand_parse_variable(cases[i].text, name);
        assert_string_equal(fetch.kind ? name : "", cases[i].name ?: "");
        assert_int_equal(fetch.offset, cases[i].offset);
    }
}

TEST(an_instruction_that_a_kernel_refuses_or_mistakes_is_not_probeable)
{
    /* push, endbr64, rep ret, two nops, a load through fs, bnd jmp. */
    static const uint8_t x86_good[][LONGEST_INSTRUCTION] = {
        "\x55", "\xf3\x0f\x1e\xfa", "\xf3\xc3", "\x66\x90", "\x90", "\x64\x48\x8b\x04", "\xf2\xe9"};
    /* A narrow lock, cs nopw, notrack jmp, in, iretq, a narrow jne, xchg with r8, vzeroupper. */
    static const uint8_t x86_bad[][LONGEST_INSTRUCTION] = {
        "\x66\xf0\x83\x07", "\x66\x2e\x0f\x1f", "\x3e\xff\xe0", "\x66\xed",
        "\x48\xcf",         "\x66\x0f\x85",     "\x49\x90",     "\xc5\xf8\x77"};
    /* stp, paciasp, bti c, ret, br, blr, adrp, mrs of the thread pointer. */
    static const uint32_t arm_good[] = {0xa9bf7bfd, 0xd503233f, 0xd503245f, 0xd65f03c0,
                                        0xd61f0220, 0xd63f0000, 0x90000000, 0xd53bd040};
    /* ldr of a literal, msr fpcr, yield, autiasp, retaa, svc, ldaxr. */
    static const uint32_t arm_bad[] = {0x58000040, 0xd51b4400, 0xd503203f, 0xd50323bf,
                                       0xd65f0bff, 0xd4000001, 0x885ffc01};
    for (size_t i = 0; i < COUNT_OF(x86_good); i++)
        assert_true(is_probeable_on_x86(x86_good[i]));
    for (size_t i = 0; i < COUNT_OF(x86_bad); i++)
        assert_false(is_probeable_on_x86(x86_bad[i]));
    for (size_t i = 0; i < COUNT_OF(arm_good); i++)
        assert_true(is_probeable_on_arm(arm_good[i]));
    for (size_t i = 0; i < COUNT_OF(arm_bad); i++)
        assert_false(is_probeable_on_arm(arm_bad[i]));
}

TEST(a_descriptor_has_four_parts_although_a_function_may_have_colons)
{
    static const char *const cases[][1 + DESCRIPTOR_PARTS] = {
        {"syscall", "syscall", "", "", ""},
        {"syscall:::entry", "syscall", "", "", "entry"},
        {"pid:libc:malloc", "pid", "libc", "malloc", ""},
        {"pid::a::b", "pid", "", "a::b", ""},
        {"pid::a::b:return", "pid", "", "a::b", "return"},
        {"tracepoint:sched::sched_switch", "tracepoint", "sched", "", "sched_switch"},
    };
    struct descriptor descriptor;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(descriptor_parse(&descriptor, cases[i][0], &(struct error){0}));
        for (size_t part = 0; part < DESCRIPTOR_PARTS; part++)
            assert_string_equal(descriptor.parts[part], cases[i][1 + part]);
    }
    descriptor_parse_calls(&descriptor, "libc:a::b", &(struct error){0});
    assert_true(descriptor_matches(&descriptor, IN_MODULE, "libc.so.6"));
    assert_false(descriptor_matches(&descriptor, IN_MODULE, "libcrypt.so.1"));
    assert_true(descriptor_matches(&descriptor, IN_FUNCTION, "a::b(void (*)(int)) const"));
    assert_false(descriptor_matches(&descriptor, IN_FUNCTION, "a::bc(int)"));
}

TEST(a_mangled_question_is_answered_or_refused)
{
    static const char *const sound[] = {
        "not (name ~ \"/e*\" or int(arg0) & 0x4) && elapsed > 1.5ms || errno == ENOENT",
        "retval,str(arg2),process,probe,args.name,hex(arg15),time",
        "-4@%edi 8@-8(%rbp,%rax,4) 1@$5 8@[sp, 12]", "pid:lib[cm]*:a::b(int):return"};
    AUTO_BUFFER struct buffer text = {0};
    for (size_t round = 0; round < 4000; round++) {
        mangle(&text, sound[round % 4], strlen(sound[round % 4]));
        fuzz_question(&text);
    }
}

TEST(the_librarys_cells_are_read_even_if_the_command_has_damaged_them)
{
    static const struct call_cell sound[] = {{.head = {4, 2, 90}},
                                             {CELL_THREAD, .thread = {5, 6, "t"}},
                                             {CELL_CALL, 1, .call = {0x10, 1, 30}},
                                             {CELL_CALL, 2, .call = {0x20, 7, 50, 20}}};
    static struct descriptor everything;
    CLEANUP(call_counts_free) struct call_counts counts = {0};
    CLEANUP(call_summary_free) struct call_summary summary;
    AUTO_BUFFER struct buffer bytes = {0};
    preloaded_calls_parse((const char *)sound, sizeof sound, &everything, 1, &counts);
    call_summary_build(&summary, &counts);
    assert_true(counts.lost == 2 && summary.calls == 8 && summary.total_ns == 80);
    assert_true(summary.edges.count == 1 && summary.edges.items->wait_ns == 20);
    assert_int_equal(summary.critical_path.count, 2);
    for (int round = 0; round < 2000; round++) {
        mangle(&bytes, sound, sizeof sound);
        fuzz_cells(&bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_tail_calls_and_longjmps_in_any_order_give_the_graph_that_was_run),
        cmocka_unit_test(a_return_has_no_entry_after_a_loss_or_an_exec),
        cmocka_unit_test(a_return_finds_its_entry_among_coroutines_on_any_stack_and_thread),
        cmocka_unit_test(a_condition_has_the_usual_precedence_and_what_is_unknown_is_never_true),
        cmocka_unit_test(every_value_is_in_the_bin_that_counts_it),
        cmocka_unit_test(an_operand_is_read_as_its_assembler_meant_it),
        cmocka_unit_test(an_operand_may_name_a_variable),
        cmocka_unit_test(an_instruction_that_a_kernel_refuses_or_mistakes_is_not_probeable),
        cmocka_unit_test(a_descriptor_has_four_parts_although_a_function_may_have_colons),
        cmocka_unit_test(a_mangled_question_is_answered_or_refused),
        cmocka_unit_test(the_librarys_cells_are_read_even_if_the_command_has_damaged_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
