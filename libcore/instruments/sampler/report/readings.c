#include "libcore/instruments/sampler/report/readings.h"

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

/* Events that mean most beside another. */
static const struct ratio {
    const char *name, *base, *words;
    double factor;
} ratios[] = {
    {"major-faults", "page-faults", "% of the faults", 100},
    {"instructions", "cycles", " for each cycle", 1},
    {"stalled-cycles", "cycles", "% of the cycles", 100},
    {"cache-misses", "cache-references", "% of the accesses", 100},
    {"branch-misses", "branches", "% of the branches", 100},
};

static double amount_of(const struct counter_reading *reading)
{
    return (double)reading->count * (double)(counter_bytes(reading->counter) ?: 1);
}

static double rate_of(const struct counter_reading *reading)
{
    return amount_of(reading) / clock_seconds(MAX(reading->elapsed_ns, 1));
}

static const char *unit_of(const struct counter *counter)
{
    return counter->unit == COUNTS_NANOSECONDS ? "nanoseconds" : counter->unit ? "bytes" : "events";
}

static void add_ratio(struct buffer *out, const struct counter_reading *reading)
{
    const struct counter_reading *all = reading - (reading->counter - counters);
    for (const struct ratio *ratio = ratios; ratio < ratios + COUNT_OF(ratios); ratio++) {
        const struct counter_reading *base =
            &all[counter_find(ratio->base, &(struct error){0}) - counters];
        if (strcmp(ratio->name, reading->counter->name) == 0 && base->count && !base->obstacle)
            buffer_printf(out, ", %.2f%s",
                          ratio->factor * (double)reading->count / (double)base->count,
                          ratio->words);
    }
}

static const char *describe_reading(const struct counter_reading *reading)
{
    const enum counter_unit unit = reading->counter->unit;
    struct buffer *text = getter_text();
    if (reading->obstacle)
        return reading->obstacle;
    if (unit == COUNTS_NANOSECONDS)
        buffer_printf(text, "%s, %.2f CPUs",
                      shown(value_unsigned(reading->count), UNIT_DURATION).text,
                      rate_of(reading) / (double)SECOND_NS);
    else
        buffer_printf(text, "%s%s a second", unit ? "about " : "",
                      shown(value_rounded(rate_of(reading)), unit ? UNIT_BYTES : UNIT_COUNT).text);
    add_ratio(text, reading);
    if (reading->share < 1)
        buffer_printf(text, ", scaled up from %.0f%% of the time", 100 * reading->share);
    return buffer_text(text);
}

#define ROW_TYPE struct counter_reading
GETTER(get_name, value_text(row->counter->name))
GETTER(get_kind, value_text(counter_is_hardware(row->counter) ? "hardware" : "software"))
GETTER(get_available, value_flag(!row->obstacle))
GETTER(get_state, value_text(row->obstacle ?: "available"))
GETTER(get_obstacle, value_text(row->obstacle))
GETTER(get_help, value_text(row->counter->help))
GETTER(get_count, value_if(!row->obstacle, value_rounded(amount_of(row))))
GETTER(get_unit, value_text(unit_of(row->counter)))
GETTER(get_rate, value_if(!row->obstacle, value_real(rate_of(row))))
GETTER(get_share, value_if(!row->obstacle, value_real(100 * row->share)))
GETTER(get_note, value_text(describe_reading(row)))

static const struct column list_columns[] = {
    {"event", "EVENT", "", get_name, UNIT_TEXT},
    {"kind", "KIND", "", get_kind, UNIT_TEXT, .drop = 1},
    {"state", "STATE", "", get_state, UNIT_TEXT, .flags = COLUMN_DISPLAY},
    {"available", "AVAILABLE", "", get_available, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"obstacle", "OBSTACLE", "", get_obstacle, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"meaning", "MEANING", "", get_help, UNIT_TEXT, 40, .flags = COLUMN_STRETCH},
};

static const struct column reading_columns[] = {
    {"event", "EVENT", "", get_name, UNIT_TEXT},
    {"count", "COUNT", "", get_count, UNIT_COUNT},
    {"remark", "", "", get_note, UNIT_TEXT, 40,
     .flags = COLUMN_DISPLAY | COLUMN_STRETCH | COLUMN_UNSORTED},
    {"unit", "UNIT", "", get_unit, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"per_second", "RATE", "", get_rate, UNIT_COUNT, .flags = COLUMN_OPTIONAL},
    {"counted_percent", "COUNTED%", "", get_share, UNIT_PERCENT, .flags = COLUMN_OPTIONAL},
    {"obstacle", "OBSTACLE", "", get_obstacle, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
};

static void write_rows(struct buffer *out, const struct schema *schema,
                       const struct counter_reading *readings, size_t width, bool is_json)
{
    AUTO_TABLE struct table table = {0};
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        if (readings[i].counter)
            table_add(&table, &readings[i], i, 0);
    if (!is_json) {
        layout_write_sorted(out, schema, &table, (struct sort_key){0}, width);
        return;
    }
    json_sorted(out, "events", schema, &table, (struct sort_key){0});
    json_end_line(out);
}

void counters_write_list(struct buffer *out, const struct counter_reading *readings, size_t width,
                         bool is_json)
{
    if (is_json)
        json_open(out, NULL, '{');
    write_rows(out, &(struct schema)SCHEMA(list_columns), readings, width, is_json);
}

void counters_write_readings(struct buffer *out, const struct counter_reading *readings,
                             const char *targets, size_t width, bool is_json)
{
    int64_t elapsed_ns = 0;
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        elapsed_ns = MAX(elapsed_ns, readings[i].elapsed_ns);
    if (is_json) {
        json_open(out, NULL, '{');
        json_text(out, "targets", targets);
        json_value(out, "elapsed_ns", value_integer(elapsed_ns));
    } else {
        text_add_line(out, "Events of %s in %.3f s", targets, clock_seconds(elapsed_ns));
        buffer_add_char(out, '\n');
    }
    write_rows(out, &(struct schema)SCHEMA(reading_columns), readings, width, is_json);
}
