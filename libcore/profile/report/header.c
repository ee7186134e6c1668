#include <inttypes.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/profile/report/report.h"
#include "libcore/report/header.h"
#include "libcore/report/json.h"

enum { MAX_NOTES = 20, FEWEST_TICKS = 20 };

void prof_describe_targets(struct buffer *out, const struct sample_log *log)
{
    const struct sampling_setup *setup = &log->setup;
    buffer_add_text(out, log->targets ?: "folded stacks");
    if (setup->is_exact) {
        buffer_add_text(out, ", every call");
    } else if (setup->unit_ns) {
        buffer_printf(out, ", %s every ", setup->has_all_states ? "all threads" : "CPU time");
        interval_describe(out, setup->unit_ns);
    } else if (setup->event) {
        buffer_printf(out, ", by %s", setup->event);
    }
}

void prof_describe_samples(struct buffer *out, const struct prof_report *report)
{
    const struct profile *profile = report->source.profile;
    const struct sampling_setup *setup = &report->log->setup;
    const double amount = cost_amount(setup, profile->weight);
    const size_t threads = vec_sum(thread, &profile->threads, thread->weight > 0);
    buffer_printf(out, "%" PRIu64 " %s%s of %zu thread%s", profile->samples,
                  setup->is_exact ? "call" : "sample", plural(profile->samples), threads,
                  plural(threads));
    if (!setup->event)
        return;
    if (setup->is_exact)
        buffer_add_text(out, ", taking ");
    else
        buffer_printf(out, " in %.2f s, standing for ", clock_seconds(profile->elapsed_ns));
    cost_describe(out, setup, amount);
    if (setup->unit_bytes && profile->elapsed_ns) {
        buffer_add_text(out, ", about ");
        cost_describe(out, setup, amount / clock_seconds(profile->elapsed_ns));
        buffer_add_text(out, " a second");
    }
}

void prof_describe_filters(struct buffer *out, const struct prof_report *report)
{
    const size_t start = out->size;
    stack_filter_describe(out, report->source.filter);
    if (report->prune_percent > 0)
        buffer_printf(out, "%sno row under %g%%", out->size > start ? ", " : "",
                      report->prune_percent);
}

double prof_reached_percent(const struct sample_log *log)
{
    const int64_t due = log->setup.unit_ns ? log->sampled_ns / log->setup.unit_ns : 0;
    return log->setup.is_by_ticks && due >= FEWEST_TICKS
               ? MIN(100.0 * (double)log->ticks / (double)due, 100)
               : 100;
}

void prof_list_notes(struct buffer *out, const struct sample_log *log)
{
    if (prof_reached_percent(log) < ENOUGH_TICKS_PERCENT)
        buffer_printf(out, "the clock kept only %.0f%% of its ticks, so all times are that short\n",
                      prof_reached_percent(log));
    buffer_add(out, log->notices.data, log->notices.size);
    struct jit_evidence jit = {0};
    vec_each (numbered, &log->stacks.locations)
        jit_evidence_add(&jit, numbered->location->function);
    if (jit_evidence_hint(jit))
        buffer_printf(out, "%s\n", jit_evidence_hint(jit));
}

static void write_json(struct buffer *out, const struct prof_report *report, const char *notes)
{
    const struct sample_log *log = report->log;
    const struct profile *profile = report->source.profile;
    const bool has_times = log->started_ns;
    json_open(out, NULL, '{');
    json_value(out, "time", value_if(has_times, value_integer(log->started_ns)));
    json_text(out, "targets", log->targets);
    json_text(out, "source", log->source);
    json_text(out, "event", log->setup.event);
    json_value(out, "all_states", value_if(has_times, value_flag(log->setup.has_all_states)));
    json_value(out, "interval_ns", value_if(log->setup.unit_ns, value_integer(log->setup.unit_ns)));
    json_value(out, "elapsed_ns", value_if(has_times, value_integer(profile->elapsed_ns)));
    json_value(out, "samples", value_unsigned(profile->samples));
    json_value(out, "cut_samples", value_unsigned(profile->pseudo_frame_weights[PSEUDO_CUT]));
    json_value(out, "guessed_samples", value_unsigned(profile->guessed_weight));
    json_value(out, "lost", value_unsigned(profile->lost));
    header_write_notes_json(out, notes);
}

void prof_write_header(struct buffer *out, const struct prof_report *report, const char *notes)
{
    const struct sample_log *log = report->log;
    AUTO_BUFFER struct buffer all_notes = {0};
    AUTO_BUFFER struct buffer text = {0};
    prof_list_notes(&all_notes, log);
    buffer_add_text(&all_notes, notes ?: "");
    if (report->is_json) {
        write_json(out, report, buffer_text(&all_notes));
        return;
    }
    prof_describe_targets(&text, log);
    header_flush_field(out, "Profile:", &text);
    if (log->started_ns)
        header_write_date(out, log->started_ns);
    header_write_field(out, "Kernel:", log->setup.kernel ?: "");
    header_write_field(out, "Source:", log->source ?: "");
    prof_describe_samples(&text, report);
    header_flush_field(out, "Taken:", &text);
    profile_describe_warnings(&text, report->source.profile);
    header_flush_field(out, "Doubts:", &text);
    prof_describe_filters(&text, report);
    header_flush_field(out, "Shown:", &text);
    header_write_notes(out, buffer_text(&all_notes), MAX_NOTES);
    buffer_add_char(out, '\n');
}
