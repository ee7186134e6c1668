/* Describes slices in one line of text. */

#include <inttypes.h>

#include "libcore/instruments/sched/report/slices.h"
#include "libcore/linux/syscall.h"
#include "libcore/profile/report/call_graph.h"

const char *const ending_names[] = {"preempted", "sleeping", "uninterruptible",
                                    "stopped",   "exited",   NULL};

const char *slice_kind_name(const struct slice *slice)
{
    static const char *const names[SLICE_KINDS] = {
        "unknown", "running",  "runnable", "blocked", "",          "lost",   "call",
        "fault",   "signpost", "lock",     "disk",    "interrupt", "wakeup", "gap"};
    return names[slice->kind];
}

const char *slice_name(const struct trace_index *trace, const struct slice *slice,
                       struct shown *room)
{
    static const char *const faults[] = {"unknown",       "zero-fill", "page-cache",
                                         "copy-on-write", "page-in",   "other"};
    static const char *const locks[] = {"mutex",        "futex",         "kernel-spinlock",
                                        "kernel-mutex", "kernel-rwlock", "kernel-rwlock"};
    static const char *const works[] = {"read", "write", "flush", "other"};
    const enum slice_kind kind = slice->kind;
    if (kind == SLICE_CALL || kind == SLICE_INTERRUPT)
        return trace_index_label(trace, slice->label) ?: "?";
    if (kind == SLICE_SIGNPOST && room) {
        *room = shown(value_unsigned(slice->value), UNIT_ID);
        return trace_index_code_name(trace, slice->value) ?: room->text;
    }
    return kind == SLICE_FAULT  ? faults[slice->detail]
           : kind == SLICE_LOCK ? locks[slice->detail]
           : kind == SLICE_DISK ? works[slice->detail]
                                : slice_kind_name(slice);
}

void thread_describe(struct buffer *out, const char *prefix, const struct trace_index *trace,
                     uint32_t thread)
{
    const struct trace_index_thread *known =
        thread < trace->threads.count ? trace_index_thread(trace, thread) : NULL;
    buffer_add_text(out, prefix);
    buffer_add_text(out, known && *known->name ? known->name : "?");
    if (!known || !known->tid)
        return;
    buffer_add_text(out, " (");
    buffer_add_signed(out, known->tid);
    buffer_add_char(out, ')');
}

static void describe_call(struct buffer *out, const struct trace_index *trace,
                          const struct slice *call)
{
    const char *names = trace->labels.items[call->label].arguments ?: "";
    const char *error = errno_name(syscall_errno((int64_t)call->value));
    struct trace_record entry = {0};
    buffer_add_text(out, trace_index_record(trace, call->record, &entry) ? "(" : "(?");
    for (unsigned i = 1; i < entry.count; i++) {
        const size_t length = strcspn(names, ",");
        buffer_add_text(out, i > 1 ? ", " : "");
        buffer_add(out, names, length);
        buffer_add_text(out, length ? "=" : "");
        names += length + (names[length] == ',');
        value_format_untyped(out, entry.values[i]);
    }
    buffer_add_text(out, ") = ");
    if (call->lacks_end || error)
        buffer_add_text(out, error ?: "?");
    else
        value_format_untyped(out, call->value);
}

static void add_values(struct buffer *out, const struct trace_index *trace, uint32_t position)
{
    struct trace_record record;
    if (!trace_index_record(trace, position, &record))
        return;
    for (size_t i = 0; i < SIGNPOST_VALUES; i++) {
        buffer_add_text(out, i ? ", " : " (");
        value_format_untyped(out, record.values[2 + i]);
    }
    buffer_add_char(out, ')');
}

static void describe_signpost(struct buffer *out, const struct trace_index *trace,
                              const struct slice *signpost)
{
    add_values(out, trace, signpost->record);
    buffer_add_text(out, signpost->label ? " to" : "");
    add_values(out, trace, signpost->label);
    if (signpost->other && signpost->other != signpost->thread)
        thread_describe(out, ", ended by ", trace, signpost->other);
}

void waker_describe(struct buffer *out, const struct trace_index *trace, const struct slice *state)
{
    if (state->other)
        thread_describe(out, "woken by ", trace, state->other);
    else if (state->label)
        buffer_printf(out, "woken by interrupt %s", trace_index_label(trace, state->label));
    else
        buffer_add_text(out, "woken by a timer or an interrupt");
}

static void describe_running(struct buffer *out, const struct trace_index *trace,
                             const struct slice *state)
{
    if (state->lacks_end)
        return;
    buffer_add_text(out, "then ");
    buffer_add_text(out, ending_names[state->detail]);
    thread_describe(out, state->detail == ENDING_PREEMPTED ? " by " : ", leaving the CPU to ",
                    trace, state->other);
}

static void describe_blocked(struct buffer *out, const struct trace_index *trace,
                             const struct slice *state)
{
    const struct slice *call = trace_index_call_of(trace, state);
    buffer_add_text(out, ending_names[state->detail] ?: "waiting");
    if (call) {
        buffer_add_text(out, " in ");
        buffer_add_text(out, slice_name(trace, call, NULL));
    }
    if (state->is_woken) {
        buffer_add_text(out, ", ");
        waker_describe(out, trace, state);
    }
}

void lock_describe(struct buffer *out, const struct slice *wait)
{
    buffer_printf(out, !lock_is_futex(wait->detail) ? " #%" PRIu64 : " 0x%" PRIx64, wait->value);
}

static void describe_by_kind(struct buffer *out, const struct trace_index *trace,
                             const struct slice *slice)
{
    switch (slice->kind) {
    case SLICE_RUNNING:
        describe_running(out, trace, slice);
        break;
    case SLICE_RUNNABLE:
        if (slice->detail == RELEASE_PREEMPTION)
            thread_describe(out, "preempted by ", trace, slice->other);
        else if (slice->detail != RELEASE_UNSEEN)
            waker_describe(out, trace, slice);
        break;
    case SLICE_BLOCKED:
        describe_blocked(out, trace, slice);
        break;
    case SLICE_CALL:
        describe_call(out, trace, slice);
        break;
    case SLICE_FAULT:
        buffer_printf(out, " at 0x%" PRIx64 " in %s", slice->value,
                      trace_index_label(trace, slice->label) ?: "no known region");
        break;
    case SLICE_SIGNPOST:
        describe_signpost(out, trace, slice);
        break;
    case SLICE_LOCK:
        lock_describe(out, slice);
        if (slice->other)
            thread_describe(out, ", released by ", trace, slice->other);
        break;
    case SLICE_DISK:
        buffer_printf(out, " of %s on %s", shown_bytes(slice->value).text,
                      trace_index_label(trace, slice->label) ?: "?");
        if (slice->other)
            buffer_printf(out, ": %s", errno_name((int)slice->other) ?: "failed");
        break;
    case SLICE_INTERRUPT:
        buffer_add_text(out, slice->detail ? ", a softirq" : "");
        break;
    case SLICE_WAKE:
        thread_describe(out, "wakes ", trace, slice->other);
        break;
    case SLICE_LOST:
    case SLICE_GAP:
        buffer_add_text(out, "events were lost here");
        break;
    default:
        break;
    }
}

void slice_describe(struct buffer *out, const struct trace_index *trace, const struct slice *slice)
{
    const size_t start = out->size;
    if (slice_is_activity(slice))
        buffer_add_text(out, slice_name(trace, slice, &(struct shown){0}));
    describe_by_kind(out, trace, slice);
    if ((slice->lacks_start || slice->lacks_end) && slice->kind != SLICE_UNKNOWN)
        buffer_printf(out, "%s[%s not seen]", out->size > start ? " " : "",
                      !slice->lacks_end    ? "start"
                      : slice->lacks_start ? "start and end"
                                           : "end");
}

void slice_describe_stack(struct buffer *out, const struct trace_index *trace,
                          const struct slice *slice)
{
    const bool names_waker =
        slice->kind == SLICE_BLOCKED || (slice->kind == SLICE_LOCK && slice->other);
    stack_describe(out, names_waker ? "; the waiter was in " : " in ", &trace->stacks.list,
                   slice->stack - UINT64_C(1));
}
