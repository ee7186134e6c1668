/* Writes slices as JSON and in detail, and searches for the longest. */

#include "libcore/instruments/sched/report/slices.h"
#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/instruments/sched/report/sections.h"
#include "libcore/linux/syscall.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/header.h"
#include "libcore/report/json.h"

static const struct trace_index_thread *known_thread(const struct trace_index *trace,
                                                     uint32_t thread)
{
    static const struct trace_index_thread none = {.name = ""};
    return thread && thread < trace->threads.count ? trace_index_thread(trace, thread) : &none;
}

struct value thread_id_value(const struct trace_index *trace, uint32_t thread)
{
    return value_known(known_thread(trace, thread)->tid ?: -1);
}

struct value thread_pid_value(const struct trace_index *trace, uint32_t thread)
{
    return value_known(known_thread(trace, thread)->pid ?: -1);
}

struct value thread_name_value(const struct trace_index *trace, uint32_t thread)
{
    const char *name = known_thread(trace, thread)->name;
    return value_text(*name ? name : NULL);
}

/* A runnable thread's is the one that it gets. */
struct value slice_cpu_value(const struct slice *slice)
{
    const enum slice_kind kind = slice->kind;
    const bool has_none =
        kind == SLICE_UNKNOWN || kind == SLICE_BLOCKED || kind == SLICE_LOST || kind == SLICE_GAP ||
        (kind == SLICE_RUNNABLE ? slice->lacks_end : kind != SLICE_RUNNING && slice->lacks_start);
    return value_if(!has_none, value_integer(slice->cpu));
}

struct value slice_length_value(const struct slice *slice)
{
    const bool has_length = slice->kind == SLICE_FAULT      ? slice->detail == FAULT_PAGE_IN
                            : slice->kind == SLICE_SIGNPOST ? slice->detail == SIGNPOST_BEGIN
                                                            : slice->kind != SLICE_WAKE;
    return value_if(has_length, value_integer(slice_length_ns(slice)));
}

static void write_thread(struct buffer *out, const char *tid_key, const char *name_key,
                         const struct trace_index *trace, uint32_t thread)
{
    json_value(out, tid_key, thread_id_value(trace, thread));
    json_value(out, name_key, thread_name_value(trace, thread));
}

static void write_values(struct buffer *out, const char *key, const struct trace_index *trace,
                         uint32_t position, unsigned first)
{
    struct trace_record record;
    if (!trace_index_record(trace, position, &record)) {
        json_text(out, key, NULL);
        return;
    }
    json_open(out, key, '[');
    for (unsigned i = first; i < record.count; i++)
        json_cell(out, NULL, value_unsigned(record.values[i]), UNIT_ADDRESS);
    json_close(out, ']');
}

static void write_state_interval(struct buffer *out, const struct trace_index *trace,
                                 const struct slice *state)
{
    static const char *const releases[] = {NULL, "woken", "woken", "preempted"};
    const struct slice *call = trace_index_call_of(trace, state);
    const bool is_preempted = state->kind == SLICE_RUNNABLE && state->detail == RELEASE_PREEMPTION;
    if (state->kind == SLICE_RUNNING) {
        json_text(out, "ending", state->lacks_end ? NULL : ending_names[state->detail]);
        write_thread(out, "next_tid", "next_name", trace, state->other);
        return;
    }
    json_text(out, "cause",
              (state->kind == SLICE_BLOCKED ? ending_names : releases)[state->detail]);
    if (state->kind == SLICE_BLOCKED)
        json_text(out, "call", call ? trace_index_label(trace, call->label) : NULL);
    write_thread(out, "waker_tid", "waker_name", trace, is_preempted ? 0 : state->other);
    json_text(out, "waker_interrupt", trace_index_label(trace, state->label));
}

static void write_call(struct buffer *out, const struct trace_index *trace,
                       const struct slice *call)
{
    json_text(out, "call", trace_index_label(trace, call->label));
    write_values(out, "arguments", trace, call->record, 1);
    json_value(out, "result", value_if(!call->lacks_end, value_unsigned(call->value)));
    json_text(out, "errno", errno_name(syscall_errno((int64_t)call->value)));
}

static void write_signpost(struct buffer *out, const struct trace_index *trace,
                           const struct slice *signpost)
{
    json_value(out, "code", value_unsigned(signpost->value));
    json_text(out, "signpost", trace_index_code_name(trace, signpost->value));
    write_values(out, "values", trace, signpost->lacks_start ? 0 : signpost->record, 2);
    write_values(out, "end_values", trace,
                 signpost->lacks_start ? signpost->record : signpost->label, 2);
    write_thread(out, "end_tid", "end_name", trace, signpost->other);
}

static void write_other_activity(struct buffer *out, const struct trace_index *trace,
                                 const struct slice *activity)
{
    const char *label =
        activity->kind == SLICE_LOCK ? NULL : trace_index_label(trace, activity->label);
    const bool is_kernels = !lock_is_futex(activity->detail);
    struct trace_record record = {0};
    json_text(out, "kind",
              activity->kind != SLICE_INTERRUPT ? slice_name(trace, activity, NULL)
              : activity->detail                ? "softirq"
                                                : "irq");
    if (activity->kind == SLICE_INTERRUPT) {
        json_text(out, "interrupt", label);
    } else if (activity->kind == SLICE_FAULT) {
        json_cell(out, "address", value_unsigned(activity->value), UNIT_ADDRESS);
        json_text(out, "region", label);
    } else if (activity->kind == SLICE_LOCK) {
        json_cell(out, "address", value_if(!is_kernels, value_unsigned(activity->value)),
                  UNIT_ADDRESS);
        json_value(out, "number", value_if(is_kernels, value_unsigned(activity->value)));
        write_thread(out, "releaser_tid", "releaser_name", trace, activity->other);
    } else {
        trace_index_record(trace, activity->record, &record);
        json_text(out, "device", label);
        json_value(out, "sector", value_unsigned(record.values[3]));
        json_value(out, "bytes", value_unsigned(activity->value));
        json_text(out, "errno", errno_name((int)activity->other));
    }
}

void slice_write_members(struct buffer *out, const struct trace_index *trace,
                         const struct slice *slice)
{
    const enum slice_kind kind = slice->kind;
    if (slice_kind_is_known_state(kind))
        write_state_interval(out, trace, slice);
    else if (kind == SLICE_CALL)
        write_call(out, trace, slice);
    else if (kind == SLICE_SIGNPOST)
        write_signpost(out, trace, slice);
    else if (kind == SLICE_WAKE)
        write_thread(out, "woken_tid", "woken_name", trace, slice->other);
    else if (slice_is_activity(slice))
        write_other_activity(out, trace, slice);
    json_value(out, "cut", value_flag(slice->lacks_start || slice->lacks_end));
}

void slice_write_json(struct buffer *out, const struct trace_index *trace,
                      const struct slice *slice)
{
    const struct column_list list = schema_json_columns(&slice_schema);
    json_open(out, NULL, '{');
    json_members(out, &list, &(struct tally){.trace = trace, .longest = slice});
    slice_write_members(out, trace, slice);
    if (slice->stack)
        stack_write_json(out, "stack", &trace->stacks.list, slice->stack - 1);
    json_end_line(out);
}

void slice_write_details(struct buffer *out, const struct trace_index *trace,
                         const struct slice *slice)
{
    const struct slice *call = trace_index_call_of(trace, slice);
    const uint32_t stack = slice->stack ?: call ? call->stack : 0;
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%s  ", slice_kind_name(slice));
    slice_describe(&text, trace, slice);
    header_flush_field(out, " Event:", &text);
    if (slice->thread)
        thread_describe(&text, "", trace, slice->thread);
    header_flush_field(out, " Thread:", &text);
    buffer_printf(&text, "%.9f s", clock_seconds(slice->start_ns));
    if (slice_length_value(slice).kind)
        buffer_printf(&text, " to %.9f s, %s", clock_seconds(slice->end_ns),
                      shown(slice_length_value(slice), UNIT_DURATION).text);
    header_flush_field(out, " Time:", &text);
    if (slice_cpu_value(slice).kind)
        header_write_field(out, " CPU:", shown(value_integer(slice->cpu), UNIT_ID).text);
    if (slice->kind == SLICE_RUNNABLE)
        thread_describe(&text, "", trace, delay_competitor(trace, slice));
    header_flush_field(out, " Ran instead:", &text);
    if (call)
        slice_describe(&text, trace, call);
    header_flush_field(out, " In the call:", &text);
    buffer_add_text(out, stack ? "\nStack\n" : "\n No stack was taken here; see --stacks.\n");
    stack_write(out, &trace->stacks.list, stack - UINT64_C(1));
}

static bool is_code(const char *text, uint64_t code)
{
    uint64_t number;
    return (text_after(text, "0x") ? scan_hex : scan_unsigned)(&text, &number) && !*text &&
           number == code;
}

static bool has_name(const struct trace_index *trace, const struct slice *slice, const char *name)
{
    return strcmp(slice_kind_name(slice), name) == 0 ||
           strcmp(slice_name(trace, slice, &(struct shown){0}), name) == 0 ||
           (slice->kind == SLICE_SIGNPOST && is_code(name, slice->value));
}

static bool ranks_before(const struct slice *a, const struct slice *b)
{
    return (COMPARE(slice_length_ns(b), slice_length_ns(a)) ?: (a > b) - (a < b)) < 0;
}

const struct slice *excerpt_find_longest(const struct excerpt *excerpt, const char *name,
                                         const struct slice *after)
{
    const struct slice *best = NULL;
    vec_each (slice, &excerpt->trace->slices)
        if ((!best || ranks_before(slice, best)) && (!after || ranks_before(after, slice)) &&
            excerpt_has(excerpt, slice) && has_name(excerpt->trace, slice, name))
            best = slice;
    return best;
}
