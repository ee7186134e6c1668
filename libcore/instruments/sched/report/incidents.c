/* Incidents as rows and as JSON, and the search for the longest. */

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/instruments/sched/report/words.h"
#include "libcore/linux/syscall.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/header.h"
#include "libcore/report/json.h"

static const struct chronicle_thread *known_thread(const struct chronicle *chronicle,
                                                   uint32_t thread)
{
    static const struct chronicle_thread none = {""};
    return thread && thread < chronicle->threads.count ? chronicle_thread(chronicle, thread)
                                                       : &none;
}

struct value thread_id_value(const struct chronicle *chronicle, uint32_t thread)
{
    return value_known(known_thread(chronicle, thread)->tid ?: -1);
}

struct value thread_pid_value(const struct chronicle *chronicle, uint32_t thread)
{
    return value_known(known_thread(chronicle, thread)->pid ?: -1);
}

struct value thread_name_value(const struct chronicle *chronicle, uint32_t thread)
{
    const char *name = known_thread(chronicle, thread)->name;
    return value_text(*name ? name : NULL);
}

/* A runnable thread's is the one that it gets. */
struct value incident_cpu_value(const struct incident *incident)
{
    const enum incident_kind kind = incident->kind;
    const bool has_none =
        kind == INCIDENT_UNKNOWN || kind == INCIDENT_BLOCKED || kind == INCIDENT_LOST ||
        kind == INCIDENT_GAP ||
        (kind == INCIDENT_RUNNABLE ? incident->lacks_end
                                   : kind != INCIDENT_RUNNING && incident->lacks_start);
    return value_if(!has_none, value_integer(incident->cpu));
}

/* A point has none, and nor has a fault that did not read. */
static bool has_length(const struct incident *incident)
{
    return incident->kind == INCIDENT_FAULT      ? incident->detail == FAULT_PAGE_IN
           : incident->kind == INCIDENT_SIGNPOST ? incident->detail == SIGNPOST_BEGIN
                                                 : incident->kind != INCIDENT_WAKE;
}

static const char *details_of(const struct tally *row)
{
    struct buffer *text = getter_text();
    incident_describe(text, row->chronicle, row->longest);
    incident_describe_stack(text, row->chronicle, row->longest);
    return buffer_text(text);
}

#define ROW_TYPE struct tally
GETTER(get_start, value_integer(row->longest->start_ns))
GETTER(get_length,
       value_if(has_length(row->longest), value_integer(incident_length_ns(row->longest))))
GETTER(get_cpu, incident_cpu_value(row->longest))
GETTER(get_pid, thread_pid_value(row->chronicle, row->longest->thread))
GETTER(get_tid, thread_id_value(row->chronicle, row->longest->thread))
GETTER(get_name, thread_name_value(row->chronicle, row->longest->thread))
GETTER(get_kind, value_text(incident_kind_name(row->longest)))
GETTER(get_details, value_text(details_of(row)))

static const struct column columns[] = {
    {"start_ns", "TIME", "seconds since the trace began", get_start, UNIT_SECONDS, 9},
    {"cpu", "CPU", "where it began; for a runnable thread, the one it got", get_cpu, UNIT_ID, 3, 3},
    {"pid", "PID", "", get_pid, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"tid", "TID", "the thread", get_tid, UNIT_ID, 7, 2},
    {"name", "NAME", "its last name", get_name, UNIT_TEXT, 10, 1, COLUMN_ROOMY},
    {"event", "EVENT", "a state that begins, or what else happens", get_kind, UNIT_TEXT, 9},
    {"elapsed_ns", "LENGTH", "how long it lasts", get_length, UNIT_DURATION, 6},
    {"details", "DETAILS", "what is known of it", get_details, UNIT_TEXT, 28,
     .flags = COLUMN_DISPLAY | COLUMN_STRETCH | COLUMN_UNSORTED},
};

const struct schema incident_schema = SCHEMA(columns);

static void write_thread(struct buffer *out, const char *tid_key, const char *name_key,
                         const struct chronicle *chronicle, uint32_t thread)
{
    json_value(out, tid_key, thread_id_value(chronicle, thread), UNIT_ID);
    json_value(out, name_key, thread_name_value(chronicle, thread), UNIT_TEXT);
}

static void write_text(struct buffer *out, const char *key, const char *text)
{
    json_value(out, key, value_text(text), UNIT_TEXT);
}

static void write_values(struct buffer *out, const char *key, const struct chronicle *chronicle,
                         uint32_t position, unsigned first)
{
    struct moment moment;
    if (!chronicle_moment(chronicle, &(struct incident){.moment = position}, &moment)) {
        write_text(out, key, NULL);
        return;
    }
    json_open(out, key, '[');
    for (unsigned i = first; i < moment.count; i++)
        json_value(out, NULL, value_unsigned(moment.values[i]), UNIT_ADDRESS);
    json_close(out, ']');
}

static void write_stretch(struct buffer *out, const struct chronicle *chronicle,
                          const struct incident *stretch)
{
    static const char *const releases[] = {NULL, "woken", "woken", "preempted"};
    const struct incident *call = chronicle_call_of(chronicle, stretch);
    const bool is_preempted =
        stretch->kind == INCIDENT_RUNNABLE && stretch->detail == RELEASE_PREEMPTION;
    if (stretch->kind == INCIDENT_RUNNING) {
        write_text(out, "ending", stretch->lacks_end ? NULL : ending_names[stretch->detail]);
        write_thread(out, "next_tid", "next_name", chronicle, stretch->other);
        return;
    }
    write_text(out, "cause",
               (stretch->kind == INCIDENT_BLOCKED ? ending_names : releases)[stretch->detail]);
    if (stretch->kind == INCIDENT_BLOCKED)
        write_text(out, "call", call ? chronicle_label(chronicle, call->label) : NULL);
    write_thread(out, "waker_tid", "waker_name", chronicle, is_preempted ? 0 : stretch->other);
    write_text(out, "waker_interrupt", chronicle_label(chronicle, stretch->label));
}

static void write_call(struct buffer *out, const struct chronicle *chronicle,
                       const struct incident *call)
{
    write_text(out, "call", chronicle_label(chronicle, call->label));
    write_values(out, "arguments", chronicle, call->moment, 1);
    json_value(out, "result", value_if(!call->lacks_end, value_unsigned(call->value)), UNIT_COUNT);
    write_text(out, "errno", errno_name(syscall_errno((int64_t)call->value)));
}

static void write_signpost(struct buffer *out, const struct chronicle *chronicle,
                           const struct incident *signpost)
{
    json_value(out, "code", value_unsigned(signpost->value), UNIT_ID);
    write_text(out, "signpost", chronicle_code_name(chronicle, signpost->value));
    write_values(out, "values", chronicle, signpost->lacks_start ? 0 : signpost->moment, 2);
    write_values(out, "end_values", chronicle,
                 signpost->lacks_start ? signpost->moment : signpost->label, 2);
    write_thread(out, "end_tid", "end_name", chronicle, signpost->other);
}

static void write_other_mark(struct buffer *out, const struct chronicle *chronicle,
                             const struct incident *mark)
{
    const char *label = chronicle_label(chronicle, mark->label);
    const bool is_kernels = mark->detail > LOCK_FUTEX;
    struct moment moment = {0};
    write_text(out, "kind",
               mark->kind != INCIDENT_INTERRUPT ? incident_name(chronicle, mark, NULL)
               : mark->detail                   ? "softirq"
                                                : "irq");
    if (mark->kind == INCIDENT_INTERRUPT) {
        write_text(out, "interrupt", label);
    } else if (mark->kind == INCIDENT_FAULT) {
        json_value(out, "address", value_unsigned(mark->value), UNIT_ADDRESS);
        write_text(out, "region", label);
    } else if (mark->kind == INCIDENT_LOCK) {
        json_value(out, "address", value_if(!is_kernels, value_unsigned(mark->value)),
                   UNIT_ADDRESS);
        json_value(out, "number", value_if(is_kernels, value_unsigned(mark->value)), UNIT_ID);
        write_thread(out, "releaser_tid", "releaser_name", chronicle, mark->other);
    } else {
        chronicle_moment(chronicle, mark, &moment);
        write_text(out, "device", label);
        json_value(out, "sector", value_unsigned(moment.values[3]), UNIT_ID);
        json_value(out, "bytes", value_unsigned(mark->value), UNIT_BYTES);
        write_text(out, "errno", errno_name((int)mark->other));
    }
}

void incident_write_members(struct buffer *out, const struct chronicle *chronicle,
                            const struct incident *incident)
{
    const enum incident_kind kind = incident->kind;
    if (kind >= INCIDENT_RUNNING && kind <= INCIDENT_BLOCKED)
        write_stretch(out, chronicle, incident);
    else if (kind == INCIDENT_CALL)
        write_call(out, chronicle, incident);
    else if (kind == INCIDENT_SIGNPOST)
        write_signpost(out, chronicle, incident);
    else if (kind == INCIDENT_WAKE)
        write_thread(out, "woken_tid", "woken_name", chronicle, incident->other);
    else if (incident_is_mark(incident))
        write_other_mark(out, chronicle, incident);
    json_value(out, "cut", value_flag(incident->lacks_start || incident->lacks_end), UNIT_TEXT);
}

void incident_write_json(struct buffer *out, const struct chronicle *chronicle,
                         const struct incident *incident)
{
    const struct column_list list = schema_json_columns(&incident_schema);
    json_open(out, NULL, '{');
    json_members(out, &list, &(struct tally){chronicle, incident});
    incident_write_members(out, chronicle, incident);
    if (incident->stack)
        stack_write_json(out, "stack", &chronicle->stacks.list, incident->stack - 1);
    json_end_line(out);
}

void incident_write_details(struct buffer *out, const struct chronicle *chronicle,
                            const struct incident *incident)
{
    const struct incident *call = chronicle_call_of(chronicle, incident);
    const uint32_t stack = incident->stack ?: call ? call->stack : 0;
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%s  ", incident_kind_name(incident));
    incident_describe(&text, chronicle, incident);
    header_flush_field(out, " Event:", &text);
    if (incident->thread)
        thread_describe(&text, chronicle, incident->thread);
    header_flush_field(out, " Thread:", &text);
    buffer_printf(&text, "%.9f s", clock_seconds(incident->start_ns));
    if (has_length(incident))
        buffer_printf(&text, " to %.9f s, %s", clock_seconds(incident->end_ns),
                      shown(value_integer(incident_length_ns(incident)), UNIT_DURATION).text);
    header_flush_field(out, " Time:", &text);
    if (incident_cpu_value(incident).kind)
        header_write_field(out, " CPU:", shown(value_integer(incident->cpu), UNIT_ID).text);
    if (incident->kind == INCIDENT_RUNNABLE)
        thread_describe(&text, chronicle, delay_find_rival(chronicle, incident));
    header_flush_field(out, " Ran instead:", &text);
    if (call)
        incident_describe(&text, chronicle, call);
    header_flush_field(out, " In the call:", &text);
    buffer_add_text(out, stack ? "\nStack\n" : "\n No stack was taken here; see --stacks.\n");
    stack_write(out, &chronicle->stacks.list, stack - UINT64_C(1));
}

static bool is_code(const char *text, uint64_t code)
{
    uint64_t number;
    return (text_after(text, "0x") ? scan_hex : scan_unsigned)(&text, &number) && !*text &&
           number == code;
}

static bool is_called(const struct chronicle *chronicle, const struct incident *incident,
                      const char *name)
{
    return strcmp(incident_kind_name(incident), name) == 0 ||
           strcmp(incident_name(chronicle, incident, &(struct shown){0}), name) == 0 ||
           (incident->kind == INCIDENT_SIGNPOST && is_code(name, incident->value));
}

static bool ranks_before(const struct incident *a, const struct incident *b)
{
    return (COMPARE(incident_length_ns(b), incident_length_ns(a)) ?: (a > b) - (a < b)) < 0;
}

const struct incident *excerpt_find_longest(const struct excerpt *excerpt, const char *name,
                                            const struct incident *after)
{
    const struct incident *best = NULL;
    vec_each (incident, &excerpt->chronicle->incidents)
        if ((!best || ranks_before(incident, best)) && (!after || ranks_before(after, incident)) &&
            excerpt_has(excerpt, incident) && is_called(excerpt->chronicle, incident, name))
            best = incident;
    return best;
}
