#include "libcore/profile/report/costs.h"

unsigned cost_needs(const struct sampling_setup *setup)
{
    const unsigned kind = !setup || !setup->event ? 0
                          : setup->unit_ns        ? NEED_TIME
                          : setup->unit_bytes     ? NEED_BYTES
                                                  : NEED_EVENTS;
    return kind | NEED_COST | NEED_SELF | (setup && setup->is_exact ? NEED_CALLS : NEED_SAMPLES);
}

struct column_list cost_text_columns(const struct schema *schema, unsigned needs)
{
    struct column_list columns = schema_text_columns(schema);
    for (size_t i = 0; i < schema->count; i++)
        if (schema->columns[i].needs & ~needs)
            column_list_remove(&columns, &schema->columns[i]);
    return columns;
}

struct value cost_value(const struct sampling_setup *setup, unsigned kind, double amount)
{
    return value_if(cost_needs(setup) & kind, value_rounded(amount));
}

double cost_amount(const struct sampling_setup *setup, uint64_t weight)
{
    return (double)weight * (double)(setup->unit_ns ?: setup->unit_bytes ?: 1);
}

void cost_describe(struct buffer *out, const struct sampling_setup *setup, double amount)
{
    value_format(out, value_rounded(amount),
                 setup->unit_ns      ? UNIT_DURATION
                 : setup->unit_bytes ? UNIT_BYTES
                                     : UNIT_COUNT);
    if (!setup->unit_ns && !setup->unit_bytes)
        buffer_printf(out, " %s", setup->event ?: "samples");
}

static struct value amount_of(const struct cost *cost, struct sampled amount, unsigned kind)
{
    return cost_value(cost->scale->setup, kind, cost_amount(cost->scale->setup, amount.weight));
}

#define COST_GETTER(name, ...)                                                                     \
    struct value name(const void *row)                                                             \
    {                                                                                              \
        const struct cost *cost = row;                                                             \
        return value_if(cost->total.weight, __VA_ARGS__);                                          \
    }

COST_GETTER(cost_self_percent, value_real(cost_percent(cost, cost->self)))
COST_GETTER(cost_total_percent, value_real(cost_percent(cost, cost->total)))
COST_GETTER(cost_self_samples, value_unsigned(cost->self.samples))
COST_GETTER(cost_total_samples, value_unsigned(cost->total.samples))
COST_GETTER(cost_self_ns, amount_of(cost, cost->self, NEED_TIME))
COST_GETTER(cost_total_ns, amount_of(cost, cost->total, NEED_TIME))
COST_GETTER(cost_self_events, amount_of(cost, cost->self, NEED_EVENTS))
COST_GETTER(cost_total_events, amount_of(cost, cost->total, NEED_EVENTS))
COST_GETTER(cost_self_bytes, amount_of(cost, cost->self, NEED_BYTES))
COST_GETTER(cost_total_bytes, amount_of(cost, cost->total, NEED_BYTES))
