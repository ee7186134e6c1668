/* Incidents in words. */

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/instruments/sched/report/words.h"
#include "libcore/linux/syscall.h"
#include "libcore/profile/report/call_graph.h"

const char *const ending_names[] = {"preempted", "sleeping", "uninterruptible",
                                    "stopped",   "exited",   NULL};

const char *incident_kind_name(const struct incident *incident)
{
    static const char *const names[INCIDENT_KINDS] = {
        "unknown", "running",  "runnable", "blocked", "",          "lost",   "call",
        "fault",   "signpost", "lock",     "disk",    "interrupt", "wakeup", "gap"};
    return names[incident->kind];
}

const char *incident_name(const struct chronicle *chronicle, const struct incident *incident,
                          struct shown *room)
{
    static const char *const faults[] = {"unknown",       "zero-fill", "page-cache",
                                         "copy-on-write", "page-in",   "other"};
    static const char *const locks[] = {"mutex",        "futex",         "kernel-spinlock",
                                        "kernel-mutex", "kernel-rwlock", "kernel-rwlock"};
    static const char *const works[] = {"read", "write", "flush", "other"};
    const enum incident_kind kind = incident->kind;
    if (kind == INCIDENT_CALL || kind == INCIDENT_INTERRUPT)
        return chronicle_label(chronicle, incident->label) ?: "?";
    if (kind == INCIDENT_SIGNPOST && room) {
        *room = shown(value_unsigned(incident->value), UNIT_ID);
        return chronicle_code_name(chronicle, incident->value) ?: room->text;
    }
    return kind == INCIDENT_FAULT  ? faults[incident->detail]
           : kind == INCIDENT_LOCK ? locks[incident->detail]
           : kind == INCIDENT_DISK ? works[incident->detail]
                                   : incident_kind_name(incident);
}

void thread_describe(struct buffer *out, const struct chronicle *chronicle, uint32_t thread)
{
    const struct chronicle_thread *known =
        thread < chronicle->threads.count ? chronicle_thread(chronicle, thread) : NULL;
    buffer_add_text(out, known && *known->name ? known->name : "?");
    if (!known || !known->tid)
        return;
    buffer_add_text(out, " (");
    buffer_add_signed(out, known->tid);
    buffer_add_char(out, ')');
}

static void describe_call(struct buffer *out, const struct chronicle *chronicle,
                          const struct incident *call)
{
    const char *names = chronicle->labels.items[call->label].arguments ?: "";
    const char *error = errno_name(syscall_errno((int64_t)call->value));
    struct moment entry = {0};
    buffer_add_text(out, chronicle_moment(chronicle, call, &entry) ? "(" : "(?");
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

static void add_values(struct buffer *out, const struct chronicle *chronicle, uint32_t position)
{
    struct moment moment;
    if (!chronicle_moment(chronicle, &(struct incident){.moment = position}, &moment))
        return;
    for (size_t i = 0; i < SIGNPOST_VALUES; i++) {
        buffer_add_text(out, i ? ", " : " (");
        value_format_untyped(out, moment.values[2 + i]);
    }
    buffer_add_char(out, ')');
}

static void describe_signpost(struct buffer *out, const struct chronicle *chronicle,
                              const struct incident *signpost)
{
    add_values(out, chronicle, signpost->moment);
    buffer_add_text(out, signpost->label ? " to" : "");
    add_values(out, chronicle, signpost->label);
    if (signpost->other && signpost->other != signpost->thread) {
        buffer_add_text(out, ", ended by ");
        thread_describe(out, chronicle, signpost->other);
    }
}

void waker_describe(struct buffer *out, const struct chronicle *chronicle,
                    const struct incident *stretch)
{
    buffer_add_text(out, "woken by ");
    if (stretch->other)
        thread_describe(out, chronicle, stretch->other);
    else if (stretch->label)
        buffer_printf(out, "interrupt %s", chronicle_label(chronicle, stretch->label));
    else
        buffer_add_text(out, "a timer or an interrupt");
}

static void describe_running(struct buffer *out, const struct chronicle *chronicle,
                             const struct incident *stretch)
{
    if (stretch->lacks_end)
        return;
    buffer_add_text(out, "then ");
    buffer_add_text(out, ending_names[stretch->detail]);
    buffer_add_text(out, stretch->detail == ENDING_PREEMPTED ? " by " : ", leaving the CPU to ");
    thread_describe(out, chronicle, stretch->other);
}

static void describe_runnable(struct buffer *out, const struct chronicle *chronicle,
                              const struct incident *delay)
{
    if (delay->detail == RELEASE_PREEMPTION) {
        buffer_add_text(out, "preempted by ");
        thread_describe(out, chronicle, delay->other);
    } else if (delay->detail != RELEASE_UNSEEN) {
        waker_describe(out, chronicle, delay);
    }
}

static void describe_blocked(struct buffer *out, const struct chronicle *chronicle,
                             const struct incident *stretch)
{
    const struct incident *call = chronicle_call_of(chronicle, stretch);
    buffer_add_text(out, ending_names[stretch->detail] ?: "waiting");
    if (call) {
        buffer_add_text(out, " in ");
        buffer_add_text(out, incident_name(chronicle, call, NULL));
    }
    if (stretch->is_woken) {
        buffer_add_text(out, ", ");
        waker_describe(out, chronicle, stretch);
    }
}

static void describe_fault(struct buffer *out, const struct chronicle *chronicle,
                           const struct incident *fault)
{
    buffer_printf(out, " at 0x%" PRIx64 " in %s", fault->value,
                  chronicle_label(chronicle, fault->label) ?: "no known region");
}

void lock_describe(struct buffer *out, const struct incident *wait)
{
    buffer_printf(out, wait->detail > LOCK_FUTEX ? " #%" PRIu64 : " 0x%" PRIx64, wait->value);
}

static void describe_lock(struct buffer *out, const struct chronicle *chronicle,
                          const struct incident *wait)
{
    lock_describe(out, wait);
    if (wait->other) {
        buffer_add_text(out, ", released by ");
        thread_describe(out, chronicle, wait->other);
    }
}

static void describe_disk(struct buffer *out, const struct chronicle *chronicle,
                          const struct incident *request)
{
    buffer_printf(out, " of %s on %s", shown_bytes(request->value).text,
                  chronicle_label(chronicle, request->label) ?: "?");
    if (request->other)
        buffer_printf(out, ": %s", errno_name((int)request->other) ?: "failed");
}

static void describe_interrupt(struct buffer *out, UNUSED const struct chronicle *chronicle,
                               const struct incident *interrupt)
{
    buffer_add_text(out, interrupt->detail ? ", a softirq" : "");
}

static void describe_wake(struct buffer *out, const struct chronicle *chronicle,
                          const struct incident *wake)
{
    buffer_add_text(out, "wakes ");
    thread_describe(out, chronicle, wake->other);
}

static void describe_gap(struct buffer *out, UNUSED const struct chronicle *chronicle,
                         UNUSED const struct incident *gap)
{
    buffer_add_text(out, "events were lost here");
}

void incident_describe(struct buffer *out, const struct chronicle *chronicle,
                       const struct incident *incident)
{
    static void (*const describers[INCIDENT_KINDS])(struct buffer *, const struct chronicle *,
                                                    const struct incident *) = {
        [INCIDENT_RUNNING] = describe_running,   [INCIDENT_RUNNABLE] = describe_runnable,
        [INCIDENT_BLOCKED] = describe_blocked,   [INCIDENT_LOST] = describe_gap,
        [INCIDENT_CALL] = describe_call,         [INCIDENT_FAULT] = describe_fault,
        [INCIDENT_SIGNPOST] = describe_signpost, [INCIDENT_LOCK] = describe_lock,
        [INCIDENT_DISK] = describe_disk,         [INCIDENT_INTERRUPT] = describe_interrupt,
        [INCIDENT_WAKE] = describe_wake,         [INCIDENT_GAP] = describe_gap,
    };
    const size_t start = out->size;
    if (incident_is_mark(incident))
        buffer_add_text(out, incident_name(chronicle, incident, &(struct shown){0}));
    if (describers[incident->kind])
        describers[incident->kind](out, chronicle, incident);
    if ((incident->lacks_start || incident->lacks_end) && incident->kind != INCIDENT_UNKNOWN)
        buffer_printf(out, "%s[%s not seen]", out->size > start ? " " : "",
                      !incident->lacks_end    ? "start"
                      : incident->lacks_start ? "start and end"
                                              : "end");
}

void incident_describe_stack(struct buffer *out, const struct chronicle *chronicle,
                             const struct incident *incident)
{
    const bool names_waker =
        incident->kind == INCIDENT_BLOCKED || (incident->kind == INCIDENT_LOCK && incident->other);
    stack_describe(out, names_waker ? "; the waiter was in " : " in ", &chronicle->stacks.list,
                   incident->stack - UINT64_C(1));
}
