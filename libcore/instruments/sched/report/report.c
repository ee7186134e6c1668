#include "libcore/instruments/sched/report/report.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/header.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

enum { USUAL_ROWS = 10, MAX_NOTES = 20, SHOWN_STACKS = 3 };

static const enum section_id topic_sections[] = {SECTION_CALLS, SECTION_FAULTS, SECTION_INTERRUPTS,
                                                 SECTION_DISKS, SECTION_LOCKS,  SECTION_SIGNPOSTS};

static struct shown duration(uint64_t ns)
{
    return shown(value_unsigned(ns), UNIT_DURATION);
}

void sched_describe_trace(struct buffer *out, const struct trace_index *trace)
{
    const size_t threads = vec_sum(thread, &trace->threads, thread->is_traced);
    buffer_printf(out, "%s: %s, %zu thread%s, %" PRIu64 " events", trace->targets ?: "?",
                  duration((uint64_t)trace->length_ns).text, threads, plural(threads),
                  trace->trace_record_count);
}

void sched_describe_span(struct buffer *out, struct time_span span)
{
    buffer_printf(out, "%.6f s to %.6f s (%s)", clock_seconds(span.from_ns),
                  clock_seconds(span.to_ns), duration((uint64_t)(span.to_ns - span.from_ns)).text);
}

void sched_describe_warnings(struct buffer *out, const struct excerpt *excerpt)
{
    const struct trace_index *trace = excerpt->trace;
    const struct tally gaps = trace_index_gaps_in(trace, excerpt->span);
    if (gaps.count)
        buffer_printf(out, "%s in %" PRIu64 " gap%s, where events were lost",
                      duration(gaps.total_ns).text, gaps.count, plural(gaps.count));
    if (trace->dropped)
        buffer_printf(out, "%s%" PRIu64 " stacks, signposts, page-ins or mappings were lost",
                      gaps.count ? "; " : "", trace->dropped);
}

void sched_describe_trigger(struct buffer *out, const struct trace_index *trace)
{
    const struct slice *trigger = &trace->trigger;
    if (!trigger->kind)
        return;
    thread_describe(out, "", trace, trigger->thread);
    buffer_printf(
        out, " was %s for %s, until %.6f s", trigger->kind == SLICE_CALL ? "in a call" : "runnable",
        duration((uint64_t)slice_length_ns(trigger)).text, clock_seconds(trigger->end_ns));
}

/* A bucket's middle may lie beyond all that it holds. */
static struct value percentile(const struct summary *summary, unsigned percent)
{
    const struct slice *longest = summary->delays.longest;
    if (!longest)
        return value_absent();
    const uint64_t most_ns = (uint64_t)slice_length_ns(longest);
    return value_unsigned(percent == 100
                              ? most_ns
                              : MIN(histogram_percentile(&summary->histogram, percent), most_ns));
}

static struct value mean_latency(const struct summary *summary)
{
    return value_if(summary->delays.count,
                    value_unsigned(summary->delays.amount / (summary->delays.count ?: 1)));
}

void sched_describe_latency(struct buffer *out, const struct summary *summary)
{
    if (summary->delays.count)
        buffer_printf(out, "%" PRIu64 " wait%s; mean %s, median %s, p99 %s, longest %s",
                      summary->delays.count, plural(summary->delays.count),
                      shown(mean_latency(summary), UNIT_DURATION).text,
                      shown(percentile(summary, 50), UNIT_DURATION).text,
                      shown(percentile(summary, 99), UNIT_DURATION).text,
                      shown(percentile(summary, 100), UNIT_DURATION).text);
}

/* Keeps so many children of each row. Returns how many lines that leaves out. */
static size_t limit_listing(struct listing *listing, size_t most, size_t most_children)
{
    AUTO_VEC VEC(size_t) counts = {0}; /* by depth */
    size_t kept = 0, hidden_depth = SIZE_MAX;
    vec_each (line, &listing->lines) {
        if (line->depth > hidden_depth)
            continue;
        while (!counts.items || line->depth >= counts.count)
            vec_push(&counts, 0);
        counts.count = line->depth + 1;
        const bool is_shown = counts.items[line->depth]++ < (line->depth ? most_children : most);
        hidden_depth = is_shown ? SIZE_MAX : line->depth;
        if (is_shown)
            listing->lines.items[kept++] = *line;
    }
    const size_t left_out = listing->lines.count - kept;
    listing->lines.count = kept;
    return left_out;
}

static size_t list_section(const struct sched_report *report, enum section_id id, bool is_json,
                           struct table *table, struct listing *listing)
{
    const bool is_brief = !is_json && !report->rows;
    const size_t rows = id == SECTION_HISTOGRAM ? SIZE_MAX
                        : !is_brief             ? report->rows ?: SIZE_MAX
                        : id == SECTION_THREADS ? 2 * USUAL_ROWS
                                                : USUAL_ROWS;
    struct query query = {.folds = is_brief ? &(struct map){0} : NULL};
    section_fill(id, report->summary, report->path, table, query.sort);
    table_query(table, &query, listing);
    return limit_listing(listing, rows, is_brief ? USUAL_ROWS / 2 : rows);
}

static void write_waiters_stacks(struct buffer *out, const struct listing *listing)
{
    size_t count = 0;
    vec_each (line, &listing->lines) {
        const struct tally *waiter = line->row->data;
        if (!line->depth || !waiter->longest->stack || count++ >= SHOWN_STACKS)
            continue;
        AUTO_BUFFER struct buffer text = {0};
        thread_describe(&text, "", waiter->trace, waiter->longest->thread);
        buffer_printf(&text, " waited %s for ", duration(waiter->total_ns).text);
        slice_describe(&text, waiter->trace, waiter->longest);
        buffer_add_char(out, '\n');
        text_add_line(out, "  %s:", buffer_text(&text));
        stack_write(out, &waiter->trace->stacks.list, waiter->longest->stack - 1);
    }
}

static void write_section(struct buffer *out, const struct sched_report *report, enum section_id id)
{
    const struct column_list columns = schema_text_columns(&sections[id].schema);
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = {0};
    AUTO_BUFFER struct buffer text = {0};
    const size_t left_out = list_section(report, id, false, &table, &listing);
    if (!listing.lines.count)
        return;
    buffer_add_text(&text, sections[id].title);
    if (id == SECTION_HISTOGRAM) {
        buffer_add_text(&text, ": ");
        sched_describe_latency(&text, report->summary);
    } else if (id == SECTION_STEPS) {
        thread_describe(&text, " of ", report->excerpt->trace, report->path->thread);
        buffer_add_text(&text, ", ");
        sched_describe_span(&text, report->path->span);
    }
    buffer_add_char(out, '\n');
    text_add_line(out, "%s", buffer_text(&text));
    layout_write_table(out, &columns, &listing, report->width);
    if (left_out && id != SECTION_DELAYS)
        buffer_printf(out, "  and %zu more; see --rows\n", left_out);
    if (id == SECTION_LOCKS)
        write_waiters_stacks(out, &listing);
}

static void describe_omissions(struct buffer *out, unsigned topics)
{
    const char *name = TOPIC_NAMES;
    for (unsigned topic = 1; topic & ALL_TOPICS; topic <<= 1) {
        const size_t length = strcspn(name, " ");
        if (!(topics & topic))
            buffer_printf(out, "%s%.*s", out->size ? ", " : "", (int)length, name);
        name += length + 1;
    }
}

void sched_write_text(struct buffer *out, const struct sched_report *report)
{
    const struct trace_index *trace = report->excerpt->trace;
    const struct time_span span = report->excerpt->span;
    AUTO_BUFFER struct buffer text = {0};
    sched_describe_trace(&text, trace);
    header_flush_field(out, "Trace:", &text);
    header_write_date(out, trace->started_ns);
    if (span.from_ns || span.to_ns < trace->length_ns)
        sched_describe_span(&text, span);
    header_flush_field(out, "Shown:", &text);
    sched_describe_trigger(&text, trace);
    header_flush_field(out, "Trigger:", &text);
    describe_omissions(&text, trace->topics);
    header_flush_field(out, "Left out:", &text);
    sched_describe_warnings(&text, report->excerpt);
    header_flush_field(out, "Doubts:", &text);
    header_write_notes(out, trace->notices.data ?: "", MAX_NOTES);
    if (report->path) {
        write_section(out, report, SECTION_STEPS);
        write_section(out, report, SECTION_CHAIN);
        return;
    }
    write_section(out, report, SECTION_THREADS);
    write_section(out, report, SECTION_HISTOGRAM);
    write_section(out, report, SECTION_DELAYS);
    for (size_t i = 0; i < COUNT_OF(topic_sections); i++)
        write_section(out, report, topic_sections[i]);
}

static void write_waiter(struct buffer *out, const struct tally *waiter)
{
    const struct column_list columns = schema_json_columns(&waiter_schema);
    json_open(out, NULL, '{');
    json_members(out, &columns, waiter);
    stack_write_json(out, "stack", &waiter->trace->stacks.list,
                     waiter->longest->stack - UINT64_C(1));
    json_close(out, '}');
}

static void write_section_json(struct buffer *out, const struct sched_report *report,
                               enum section_id id)
{
    const struct column_list columns = schema_json_columns(&sections[id].schema);
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = {0};
    if (!section_is_known(id, report->excerpt->trace)) {
        json_value(out, sections[id].key, value_absent());
        return;
    }
    list_section(report, id, true, &table, &listing);
    json_open(out, sections[id].key, '[');
    for (size_t i = 0; i < listing.lines.count;) {
        const struct line *line = &listing.lines.items[i++];
        json_open(out, NULL, '{');
        if (id == SECTION_CHAIN)
            json_value(out, "depth", value_integer(line->depth));
        json_members(out, &columns, line->row->data);
        if (id == SECTION_LOCKS) {
            json_open(out, "waiters", '[');
            for (; i < listing.lines.count && listing.lines.items[i].depth; i++)
                write_waiter(out, listing.lines.items[i].row->data);
            json_close(out, ']');
        }
        json_close(out, '}');
    }
    json_close(out, ']');
}

static void write_span(struct buffer *out, const struct trace_index *trace, uint32_t thread,
                       struct time_span span)
{
    json_value(out, "tid", thread_id_value(trace, thread));
    json_value(out, "name", thread_name_value(trace, thread));
    json_value(out, "from_ns", value_integer(span.from_ns));
    json_value(out, "to_ns", value_integer(span.to_ns));
}

static void write_header_json(struct buffer *out, const struct sched_report *report)
{
    const struct trace_index *trace = report->excerpt->trace;
    const struct slice *trigger = &trace->trigger;
    const struct tally gaps = trace_index_gaps_in(trace, report->excerpt->span);
    json_value(out, "time", value_integer(trace->started_ns));
    json_text(out, "targets", trace->targets);
    json_value(out, "elapsed_ns", value_integer(trace->length_ns));
    json_value(out, "from_ns", value_integer(report->excerpt->span.from_ns));
    json_value(out, "to_ns", value_integer(report->excerpt->span.to_ns));
    json_value(out, "events", value_unsigned(trace->trace_record_count));
    json_value(out, "lost", value_unsigned(trace->lost));
    json_value(out, "dropped", value_unsigned(trace->dropped));
    json_value(out, "gaps", value_unsigned(gaps.count));
    json_value(out, "gap_ns", value_unsigned(gaps.total_ns));
    header_write_notes_json(out, trace->notices.data ?: "");
    if (!trigger->kind) {
        json_value(out, "trigger", value_absent());
        return;
    }
    json_open(out, "trigger", '{');
    json_text(out, "event", slice_kind_name(trigger));
    write_span(out, trace, trigger->thread, slice_span(trigger));
    json_close(out, '}');
}

void sched_write_json(struct buffer *out, const struct sched_report *report)
{
    const struct summary *summary = report->summary;
    json_open(out, NULL, '{');
    write_header_json(out, report);
    write_section_json(out, report, SECTION_THREADS);
    json_open(out, "latency", '{');
    json_value(out, "count", value_unsigned(summary->delays.count));
    json_value(out, "mean_ns", mean_latency(summary));
    json_value(out, "p50_ns", percentile(summary, 50));
    json_value(out, "p99_ns", percentile(summary, 99));
    json_value(out, "max_ns", percentile(summary, 100));
    write_section_json(out, report, SECTION_HISTOGRAM);
    write_section_json(out, report, SECTION_DELAYS);
    json_close(out, '}');
    for (size_t i = 0; i < COUNT_OF(topic_sections); i++)
        write_section_json(out, report, topic_sections[i]);
    if (report->path) {
        json_open(out, "critical_path", '{');
        write_span(out, report->excerpt->trace, report->path->thread, report->path->span);
        write_section_json(out, report, SECTION_STEPS);
        write_section_json(out, report, SECTION_CHAIN);
        json_close(out, '}');
    }
    json_end_line(out);
}

void sched_write_events(const struct stream_out *stream, const struct excerpt *excerpt,
                        bool is_json, size_t width)
{
    const struct column_list columns = schema_text_columns(&slice_schema);
    AUTO_LAYOUT struct layout layout = {0};
    if (!is_json)
        layout_begin_table(&layout, stream->out, &columns, &(struct listing){0}, width);
    vec_each (slice, &excerpt->trace->slices) {
        if (!excerpt_has(excerpt, slice) || slice->kind == SLICE_LOST)
            continue;
        if (is_json)
            slice_write_json(stream->out, excerpt->trace, slice);
        else
            layout_write_row(&layout, stream->out,
                             &(struct tally){.trace = excerpt->trace, .longest = slice});
        if (!stream_goes_on(stream))
            return;
    }
}
