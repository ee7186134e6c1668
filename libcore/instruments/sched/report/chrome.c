/*
 * Chrome's trace event format, as Perfetto reads it. The slices of one track have to nest, so each
 * thread has one track for its calls and another for its states, and each CPU two as well. What can
 * overlap, such as signposts and requests, goes as asynchronous events.
 */

#include "libcore/instruments/sched/model/lane.h"
#include "libcore/instruments/sched/report/report.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/json.h"

/* Beyond every real id. */
enum { CPU_PID = 1 << 23, OWN_IDS = 1 << 24, STATE_IDS = 1 << 28 };

struct track {
    int64_t pid, tid;
};

struct export
{
    struct buffer *out;
    const struct chronicle *chronicle;
    struct track *tracks; /* by thread */
    bool has_events;
};

static void write_time(struct buffer *out, const char *key, int64_t time_ns)
{
    json_value(out, key, value_integer(time_ns / MICROSECOND_NS), UNIT_COUNT);
    buffer_add_char(out, '.');
    buffer_add_unsigned(out, (uint64_t)(time_ns % MICROSECOND_NS), 3);
}

static void open_event(struct export *export, const char *phase, const char *name,
                       struct track track)
{
    struct buffer *out = export->out;
    buffer_add_text(out, export->has_events ? ",\n" : "\n");
    export->has_events = true;
    json_open(out, NULL, '{');
    json_value(out, "ph", value_text(phase), UNIT_TEXT);
    json_value(out, "name", value_text(name), UNIT_TEXT);
    json_value(out, "pid", value_integer(track.pid), UNIT_ID);
    json_value(out, "tid", value_integer(track.tid), UNIT_ID);
}

static void write_name(struct export *export, const char *kind, struct track track,
                       struct buffer *name)
{
    open_event(export, "M", kind, track);
    json_open(export->out, "args", '{');
    json_value(export->out, "name", value_text(buffer_text(name)), UNIT_TEXT);
    buffer_add_text(export->out, "}}");
    name->size = 0;
}

static struct track state_track(const struct export *export, uint32_t thread)
{
    return (struct track){export->tracks[thread].pid, STATE_IDS + (int64_t)thread};
}

static struct track cpu_track(unsigned cpu, bool is_for_interrupts)
{
    return (struct track){CPU_PID, CPU_PID + 1 + 2 * (int64_t)cpu + is_for_interrupts};
}

/* A thread whose id is unknown, or was another's before, gets one of ours. */
static void write_names(struct export *export, const bool *picked)
{
    const struct chronicle *chronicle = export->chronicle;
    AUTO_BUFFER struct buffer name = {0};
    AUTO_MAP struct map used = {0};
    export->tracks[0] = (struct track){CPU_PID, CPU_PID};
    buffer_add_text(&name, "CPUs");
    write_name(export, "process_name", export->tracks[0], &name);
    for (unsigned i = 0; i < 2 * chronicle->cpus.count; i++) {
        buffer_printf(&name, "CPU %u%s", i / 2, i % 2 ? " interrupts" : "");
        write_name(export, "thread_name", cpu_track(i / 2, i % 2), &name);
    }
    for (uint32_t i = 1; i < chronicle->threads.count; i++) {
        const struct chronicle_thread *thread = chronicle_thread(chronicle, i);
        if (!picked[i])
            continue;
        const bool keeps_id = thread->tid && !map_put(&used, (uint64_t)thread->tid)->number++;
        export->tracks[i] = (struct track){thread->pid ?: OWN_IDS + (int64_t)i,
                                           keeps_id ? thread->tid : OWN_IDS + (int64_t)i};
        buffer_add_text(&name, chronicle_thread(chronicle, thread->leader)->name);
        write_name(export, "process_name", export->tracks[i], &name);
        buffer_add_text(&name, thread->name);
        write_name(export, "thread_name", export->tracks[i], &name);
        thread_describe(&name, chronicle, i);
        buffer_add_text(&name, " state");
        write_name(export, "thread_name", state_track(export, i), &name);
    }
}

static void write_arguments(struct export *export, const struct incident *incident)
{
    struct buffer *out = export->out, *text = getter_text();
    json_value(out, "cat", value_text(incident_kind_name(incident)), UNIT_TEXT);
    json_open(out, "args", '{');
    json_value(out, "cpu", incident_cpu_value(incident), UNIT_ID);
    incident_write_members(out, export->chronicle, incident);
    for (struct location_walk walk = {&export->chronicle->stacks.list,
                                      incident->stack - UINT64_C(1)};
         location_walk_next(&walk);) {
        buffer_add_text(text, text->size ? "\n" : "");
        function_describe(text, walk.location->function);
    }
    if (text->size)
        json_value(out, "stack", value_text(buffer_text(text)), UNIT_TEXT);
    buffer_add_text(out, "}}");
}

static void write_slice(struct export *export, const struct incident *incident, const char *name,
                        struct track track)
{
    open_event(export, "X", name, track);
    write_time(export->out, "ts", incident->start_ns);
    write_time(export->out, "dur", incident_length_ns(incident));
    write_arguments(export, incident);
}

static void write_instant(struct export *export, const struct incident *incident, const char *name)
{
    open_event(export, "i", name, export->tracks[incident->thread]);
    write_time(export->out, "ts", incident->start_ns);
    json_value(export->out, "s", value_text("t"), UNIT_TEXT);
    write_arguments(export, incident);
}

/* One end of an asynchronous event or of an arrow. */
static void open_end(struct export *export, const char *phase, const char *name, struct track track,
                     const struct incident *incident, int64_t time_ns)
{
    open_event(export, phase, name, track);
    write_time(export->out, "ts", time_ns);
    json_value(export->out, "id", value_integer(incident - export->chronicle->incidents.items),
               UNIT_ID);
}

static void write_overlapping(struct export *export, const struct incident *incident,
                              const char *name)
{
    const struct track track = export->tracks[incident->thread];
    open_end(export, "b", name, track, incident, incident->start_ns);
    write_arguments(export, incident);
    open_end(export, "e", name, track, incident, incident->end_ns);
    json_value(export->out, "cat", value_text(incident_kind_name(incident)), UNIT_TEXT);
    json_close(export->out, '}');
}

/* From the waker's slice to the next of the woken thread, which is its time on a CPU. */
static void write_arrow(struct export *export, const struct incident *delay)
{
    open_end(export, "s", "wakeup", state_track(export, delay->other), delay, delay->start_ns);
    buffer_add_text(export->out, ",\"cat\":\"wakeup\"}");
    open_end(export, "f", "wakeup", state_track(export, delay->thread), delay, delay->end_ns);
    buffer_add_text(export->out, ",\"cat\":\"wakeup\"}");
}

static void write_incident(struct export *export, const struct incident *incident,
                           const bool *picked)
{
    struct shown room;
    const char *name = incident_name(export->chronicle, incident, &room);
    const enum incident_kind kind = incident->kind;
    if (kind == INCIDENT_RUNNABLE && incident->detail == RELEASE_THREAD && !incident->lacks_end &&
        picked[incident->other])
        write_arrow(export, incident);
    if (kind == INCIDENT_RUNNING)
        write_slice(export, incident, chronicle_thread(export->chronicle, incident->thread)->name,
                    cpu_track(incident->cpu, false));
    if (incident_is_stretch(incident))
        write_slice(export, incident, name, state_track(export, incident->thread));
    else if (kind == INCIDENT_CALL || kind == INCIDENT_GAP)
        write_slice(export, incident, name, export->tracks[incident->thread]);
    else if (kind == INCIDENT_INTERRUPT)
        write_slice(export, incident, name, cpu_track(incident->cpu, true));
    else if (incident_length_ns(incident))
        write_overlapping(export, incident, name);
    else
        write_instant(export, incident, name);
}

void sched_write_chrome(const struct stream_out *stream, const struct excerpt *excerpt)
{
    const struct chronicle *chronicle = excerpt->chronicle;
    AUTO_FREE struct track *tracks = alloc_zeroed(chronicle->threads.count, sizeof *tracks);
    struct export export = {stream->out, chronicle, tracks};
    buffer_add_text(export.out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
    write_names(&export, excerpt->picked);
    vec_each (incident, &chronicle->incidents) {
        if (excerpt_has(excerpt, incident))
            write_incident(&export, incident, excerpt->picked);
        if (!stream_goes_on(stream))
            return;
    }
    buffer_add_text(export.out, "\n]}\n");
}
