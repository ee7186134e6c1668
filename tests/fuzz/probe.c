/* What is typed at probe, and the file in which a command has counted its calls. */

#include "libcore/instruments/probe/model/condition.h"
#include "libcore/instruments/probe/operand.h"
#include "libcore/instruments/probe/preloaded_calls.h"
#include "libcore/instruments/probe/report/calls.h"
#include "libcore/instruments/probe/report/groups.h"
#include "tests/fuzz/targets.h"

static void match_descriptors(const char *text)
{
    struct descriptor descriptor;
    struct error error;
    for (int is_calls = false; is_calls <= true; is_calls++) {
        if (!(is_calls ? descriptor_parse_calls : descriptor_parse)(&descriptor, text, &error))
            continue;
        descriptor.seeks_near = true;
        for (enum descriptor_part part = 0; part < DESCRIPTOR_PARTS; part++)
            descriptor_matches(&descriptor, part, part % 2 ? "libc.so.6" : text);
        descriptor_fail(&descriptor, &error);
    }
}

static void group(const struct field_list *keys, const struct paired_hit *paired)
{
    CLEANUP(grouping_free) struct grouping grouping = {*keys, keys->items, true};
    AUTO_BUFFER struct buffer out = {0};
    struct group_table table;
    const struct group_report report = {&table, paired->set, .width = 80,
                                        .warnings = &(warning_list){0}};
    for (size_t i = 0; i < keys->count; i++)
        if (i == MAX_KEYS || keys->items[i].kind == FIELD_ARGUMENTS)
            return;
    group_table_init(&table, &grouping);
    grouping_take(&grouping, paired);
    group_report_write_text(&out, &report);
    group_report_write_json(&out, &report);
    fuzz_check_output(&out);
}

/* The input is also all that the one hit has. */
void fuzz_question(struct buffer *input)
{
    CLEANUP(probe_set_free) struct probe_set set = {0};
    CLEANUP(condition_free) struct condition condition = {0};
    struct probe_options options = {&set};
    struct field_list keys = {0};
    struct error error;
    struct site *site = vec_push(&set.sites, (struct site){.exit_kind = EXIT_BY_RETURN});
    char operand[MAX_OPERAND_SIZE], variable[MAX_OPERAND_SIZE];
    vec_push(&set.probes, (struct probe){PROVIDER_SYSCALL, "", "open", .wants_return = true,
                                         .argument_count = MAX_PROBE_ARGUMENTS});
    const char *list = input->data;
    for (size_t i = 0; i < MAX_PROBE_ARGUMENTS; i++) {
        operand_next(&list, operand, sizeof operand);
        site->plan.arguments[i] = operand_parse_variable(operand, variable);
        if (!site->plan.arguments[i].kind)
            site->plan.arguments[i] = operand_parse(operand);
        vec_push(&set.arguments, (struct probe_argument){i == 1 ? "name" : NULL, "t", i == 1});
    }
    match_descriptors(input->data);
    const bool has_condition = condition_parse(&condition, input->data, &error) &&
                               condition_bind(&condition, &set, &options, &error);
    bool has_keys = field_list_parse(&keys, input->data, &error);
    for (size_t i = 0; has_keys && i < keys.count; i++)
        has_keys = field_bind(&keys.items[i], &set, &options, &error);
    fields_finish_binding(&set, &options);
    AUTO_FREE struct hit *hit = alloc_zeroed(1, HIT_SIZE(set.shape));
    for (size_t i = offsetof(struct hit, thread); i < HIT_SIZE(set.shape); i++)
        ((char *)hit)[i] = (char)(input->data[i % (input->size + 1)] ^ (i % 7 ? 0 : '@'));
    const struct paired_hit paired = {&set, set.probes.items, hit, hit, true, .stack = UINT64_MAX};
    if (has_condition)
        condition_holds(&condition, &paired);
    if (has_keys)
        group(&keys, &paired);
}

static void ignore(UNUSED void *context, UNUSED const struct event *event)
{
}

void fuzz_cells(struct buffer *input)
{
    static const struct probe_set none;
    static struct descriptor everything;
    CLEANUP(call_counts_free) struct call_counts counts = {0};
    CLEANUP(call_summary_free) struct call_summary summary;
    AUTO_BUFFER struct buffer out = {0};
    struct call_report report = {
        &counts, &summary, &none, "", "", .width = 80, .warnings = &(warning_list){0}};
    preloaded_calls_parse(input->data, input->size, &everything, 1, &counts);
    call_summary_build(&summary, &counts);
    sort_key_parse(&graph_totals_schema, "total_ns", &report.order, &(struct error){0});
    call_report_write_text(&out, &report);
    call_report_write_json(&out, &report);
    fuzz_check_output(&out);
    call_counts_send(&counts, (struct event_sink){ignore});
}
