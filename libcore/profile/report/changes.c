/* A comparison: rows of struct function_change. */

#include <math.h>

#include "libcore/base/text.h"
#include "libcore/profile/report/report.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

static double change_of(const struct difference *difference)
{
    return difference->after - difference->before;
}

/* NULL where chance would explain it. */
static const char *verdict_on(const struct difference *difference)
{
    const double change = change_of(difference);
    return fabs(change) <= difference->error ? NULL : change > 0 ? "slower" : "faster";
}

static struct value percent(const struct function_change *row, double amount)
{
    return value_real(comparison_percent(row->comparison, amount));
}

static struct value amount(const struct function_change *row, unsigned kind, double value)
{
    return cost_value(row->comparison->setup, kind, value);
}

static const char *module_of(const struct function_change *row)
{
    return row->function->module ? row->function->module->path : NULL;
}

#define ROW_TYPE struct function_change
GETTER(get_change, percent(row, change_of(&row->self)))
GETTER(get_error, percent(row, row->self.error))
GETTER(get_total_change, percent(row, change_of(&row->total)))
GETTER(get_total_error, percent(row, row->total.error))
GETTER(get_before, percent(row, row->self.before))
GETTER(get_after, percent(row, row->self.after))
GETTER(get_before_ns, amount(row, NEED_TIME, row->self.before))
GETTER(get_after_ns, amount(row, NEED_TIME, row->self.after))
GETTER(get_before_events, amount(row, NEED_EVENTS, row->self.before))
GETTER(get_after_events, amount(row, NEED_EVENTS, row->self.after))
GETTER(get_before_bytes, amount(row, NEED_BYTES, row->self.before))
GETTER(get_after_bytes, amount(row, NEED_BYTES, row->self.after))
GETTER(get_verdict, value_text(verdict_on(&row->self)))
GETTER(get_name, value_text(row->function->short_name ?: "???"))
GETTER(get_function, value_text(row->function->name))
GETTER(get_module, value_text(module_of(row)))
GETTER(get_library, value_text(text_base_name(module_of(row) ?: "")))

static const struct column columns[] = {
    {"verdict", "VERDICT", "", get_verdict, UNIT_TEXT},
    {"change_percent", "SELF%", "", get_change, UNIT_PERCENT},
    {"error_percent", "+-", "", get_error, UNIT_PERCENT},
    {"total_change_percent", "TOTAL%", "", get_total_change, UNIT_PERCENT, .drop = 2},
    {"total_error_percent", "+-", "", get_total_error, UNIT_PERCENT, .drop = 2},
    {"before_percent", "BEFORE%", "", get_before, UNIT_PERCENT, .drop = 4},
    {"after_percent", "AFTER%", "", get_after, UNIT_PERCENT, .drop = 4},
    {"before_ns", "BEFORE", "", get_before_ns, UNIT_DURATION, .drop = 1, .needs = NEED_TIME},
    {"after_ns", "AFTER", "", get_after_ns, UNIT_DURATION, .drop = 1, .needs = NEED_TIME},
    {"before_events", "BEFORE", "", get_before_events, UNIT_COUNT, .drop = 1, .needs = NEED_EVENTS},
    {"after_events", "AFTER", "", get_after_events, UNIT_COUNT, .drop = 1, .needs = NEED_EVENTS},
    {"before_bytes", "BEFORE", "", get_before_bytes, UNIT_BYTES, .drop = 1, .needs = NEED_BYTES},
    {"after_bytes", "AFTER", "", get_after_bytes, UNIT_BYTES, .drop = 1, .needs = NEED_BYTES},
    {"name", "FUNCTION", "", get_name, UNIT_TEXT, 30, .flags = COLUMN_DISPLAY | COLUMN_STRETCH},
    {"library", "MODULE", "", get_library, UNIT_TEXT, 0, 3, COLUMN_DISPLAY},
    {"function", "NAME", "", get_function, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"module", "PATH", "", get_module, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
};

static const struct schema schema = SCHEMA(columns);

static void write_json(struct buffer *out, const struct comparison *comparison, double limit)
{
    const struct difference *all = &comparison->all;
    json_open(out, NULL, '{');
    json_text(out, "event", comparison->setup ? comparison->setup->event : NULL);
    json_value(out, "before", value_rounded(all->before));
    json_value(out, "after", value_rounded(all->after));
    json_value(out, "change_percent", value_real(comparison_percent(comparison, change_of(all))));
    json_value(out, "error_percent", value_real(comparison_percent(comparison, all->error)));
    json_text(out, "verdict", verdict_on(all));
    json_value(out, "failed",
               value_if(limit >= 0, value_flag(comparison_regression(comparison, limit))));
    json_open(out, "functions", '[');
    vec_each (change, &comparison->changes)
        json_object(out, NULL, &schema, change);
    json_close(out, ']');
    json_end_line(out);
}

static void write_totals(struct buffer *out, const struct comparison *comparison)
{
    const struct difference *all = &comparison->all;
    AUTO_BUFFER struct buffer text = {0};
    cost_describe(&text, comparison->setup, all->before);
    buffer_add_text(&text, " before, ");
    cost_describe(&text, comparison->setup, all->after);
    text_escape(out, buffer_text(&text));
    buffer_printf(
        out, " after: %+.1f%% +- %.1f%%, %s.\n", comparison_percent(comparison, change_of(all)),
        comparison_percent(comparison, all->error), verdict_on(all) ?: "within the error");
}

void comparison_write(struct buffer *out, const struct comparison *comparison, double limit,
                      size_t width, bool is_json)
{
    const struct column_list chosen = cost_text_columns(&schema, cost_needs(comparison->setup));
    AUTO_TABLE struct table table = {0};
    if (is_json) {
        write_json(out, comparison, limit);
        return;
    }
    vec_each (change, &comparison->changes)
        if (verdict_on(&change->self) || verdict_on(&change->total))
            table_add(&table, change, table.rows.count, 0);
    AUTO_LISTING struct listing listing = table_list(&table, (struct sort_key){0});
    if (comparison->setup)
        write_totals(out, comparison);
    buffer_printf(out, "%zu of %zu functions changed by more than the sampling error (at 95%%).\n",
                  table.rows.count, comparison->changes.count);
    if (!table.rows.count)
        return;
    buffer_printf(out, "Percentages are of %s.\n\n",
                  comparison->setup ? "all that was before" : "each profile");
    layout_write_table(out, &chosen, &listing, width);
}
