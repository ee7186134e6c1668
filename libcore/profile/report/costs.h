#pragma once

/* The cost columns, for any table whose row type begins with a struct cost. */

#include "libcore/profile/cost.h"
#include "libcore/report/column.h"

/* Bits of a column's `needs`: it is shown only if the profile has that kind of weight or count. */
enum {
    NEED_TIME = 1 << 0,
    NEED_EVENTS = 1 << 1,
    NEED_BYTES = 1 << 2,
    NEED_COST = 1 << 3,
    NEED_SELF = 1 << 4,
    NEED_SAMPLES = 1 << 5,
    NEED_CALLS = 1 << 6,
};

/* The NEED_ bits that a recording with this setup satisfies. */
unsigned cost_needs(const struct sampling_setup *setup);
/* The schema's text columns whose needs are all among `needs`. */
struct column_list cost_text_columns(const struct schema *schema, unsigned needs);
/* An amount of nanoseconds, events or bytes; absent unless the setup is of that kind. */
struct value cost_value(const struct sampling_setup *setup, unsigned kind, double amount);
/* A weight for people: "1.2s", "300 page-faults". Not escaped. */
void cost_describe(struct buffer *out, const struct sampling_setup *setup, double amount);
double cost_amount(const struct sampling_setup *setup, uint64_t weight);

typedef struct value cost_getter(const void *row);
cost_getter cost_self_percent, cost_total_percent, cost_self_samples, cost_total_samples,
    cost_self_ns, cost_total_ns, cost_self_events, cost_total_events, cost_self_bytes,
    cost_total_bytes;

/* clang-format off */
/* `flags` are those of the amounts. */
#define COST_COLUMNS(flags)                                                                                          \
    {"self_percent", "SELF%", "its own share of all that is shown", cost_self_percent, UNIT_PERCENT, 5, 0, 0,        \
     NEED_COST | NEED_SELF},                                                                                         \
    {"total_percent", "TOTAL%", "the same, with what it calls", cost_total_percent, UNIT_PERCENT, 5, 1, 0, NEED_COST}, \
    {"self_ns", "SELF", "its own time", cost_self_ns, UNIT_DURATION, 6, 4, flags, NEED_TIME | NEED_SELF},            \
    {"total_ns", "TOTAL", "its time with what it calls", cost_total_ns, UNIT_DURATION, 6, 5, flags, NEED_TIME},      \
    {"self_events", "SELF", "its own events", cost_self_events, UNIT_COUNT, 6, 4, flags, NEED_EVENTS | NEED_SELF},   \
    {"total_events", "TOTAL", "its events with what it calls", cost_total_events, UNIT_COUNT, 6, 5, flags, NEED_EVENTS}, \
    {"self_bytes", "SELF", "its own bytes, estimated", cost_self_bytes, UNIT_BYTES, 5, 4, flags, NEED_BYTES | NEED_SELF}, \
    {"total_bytes", "TOTAL", "its bytes with what it calls", cost_total_bytes, UNIT_BYTES, 5, 5, flags, NEED_BYTES}, \
    {"self_samples", "SAMPLES", "its own samples", cost_self_samples, UNIT_COUNT, 0, 6, 0, NEED_SAMPLES | NEED_SELF}, \
    {"calls", "CALLS", "how often it was called", cost_self_samples, UNIT_COUNT, 0, 2, COLUMN_DISPLAY, NEED_CALLS},    \
    {"total_samples", "ALL", "its samples with what it calls", cost_total_samples, UNIT_COUNT, 0, 0, COLUMN_OPTIONAL}
/* clang-format on */
