#include "libcore/instruments/probe/model/kernel_aggregation.h"

/* The number of the argument or the result that a field reads at that site, or -1. */
static int slot_of(const struct field *field, const struct probe_set *set, const struct site *site)
{
    if (field->kind == FIELD_RETVAL || field->kind == FIELD_ERRNO)
        return site->exit_kind == EXIT_BY_RETURN ? MISSING_RESULT : -1;
    const int position = field->kind == FIELD_ARGUMENT && site->is_entry
                             ? field_position(field, set, &set->probes.items[site->probe])
                             : -1;
    return position >= 0 && site->plan.arguments[position].kind ? position : -1;
}

static void assign(struct site_plan *plan, size_t index, int slot)
{
    plan->aggregated[index] = slot == MISSING_RESULT ? plan->result : plan->arguments[slot];
    plan->aggregated_slots[index] = (__u8)slot;
}

static bool add_key(const struct field *field, struct probe_set *set, struct probe_options *options)
{
    options->aggregates_names |= field->kind == FIELD_PROCESS;
    vec_each (site, &set->sites) {
        const int slot = slot_of(field, set, site);
        size_t index = 0;
        while (index < AGGREGATE_KEYS && site->plan.aggregated[index].kind &&
               site->plan.aggregated_slots[index] != slot)
            index++;
        if (slot >= 0 && index == AGGREGATE_KEYS)
            return false;
        if (slot >= 0)
            assign(&site->plan, index, slot);
    }
    return field->kind != FIELD_THREAD && field->kind != FIELD_CPU;
}

/* The kernel takes only small values, which mean the same in any type of four bytes or more. */
static bool add_value(const struct field *field, struct probe_set *set)
{
    vec_each (site, &set->sites) {
        const int slot = slot_of(field, set, site);
        if (slot >= 0)
            assign(&site->plan, AGGREGATE_KEYS, slot);
        if (slot >= 0 && site->plan.aggregated[AGGREGATE_KEYS].size < sizeof(int32_t))
            return false;
    }
    return field->kind != FIELD_CPU;
}

void kernel_aggregation_plan(const struct grouping *grouping, const struct condition *condition,
                             struct probe_set *set, struct probe_options *options)
{
    bool is_fit = !options->counts_only && !options->is_timed && !options->with_stacks &&
                  !set->shape.text_count;
    vec_each (site, &set->sites) {
        const struct probe *probe = &set->probes.items[site->probe];
        is_fit &= !probe->loops_to_start && site->exit_kind != EXIT_BY_COMPUTED &&
                  !(probe->wants_return && options->pairs);
    }
    for (size_t i = 0; i < grouping->keys.count; i++)
        is_fit = is_fit && add_key(&grouping->keys.items[i], set, options);
    vec_each (test, &condition->tests)
        for (size_t i = 0; i < COUNT_OF(test->terms); i++)
            is_fit = is_fit &&
                     (!test->terms[i].is_field || add_key(&test->terms[i].field, set, options));
    options->aggregates = is_fit && (!grouping->value || add_value(grouping->value, set));
    options->aggregates_bins = grouping->has_histograms;
}
