/*
 * Chrome's trace event format, as Perfetto reads it. The slices of one track have to nest, so each
 * thread has one track for its calls and another for its states, and each CPU two as well. What can
 * overlap, such as signposts and requests, goes as asynchronous events.
 */

#include "libcore/instruments/sched/report/report.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/json.h"

/* Beyond every real id. */
enum { CPU_PID = 1 << 23, OWN_IDS = 1 << 24, STATE_IDS = 1 << 28 };

struct track {
    int64_t pid, tid;
};

struct exporter {
    struct buffer *out;
    const struct trace_index *trace;
    struct track *tracks; /* by thread */
    bool has_events;
};

static void write_time(struct buffer *out, const char *key, int64_t time_ns)
{
    json_value(out, key, value_integer(time_ns / MICROSECOND_NS));
    buffer_add_char(out, '.');
    buffer_add_unsigned(out, (uint64_t)(time_ns % MICROSECOND_NS), 3);
}

static void open_event(struct exporter *export, const char *phase, const char *name,
                       struct track track)
{
    struct buffer *out = export->out;
    buffer_add_text(out, export->has_events ? ",\n" : "\n");
    export->has_events = true;
    json_open(out, NULL, '{');
    json_text(out, "ph", phase);
    json_text(out, "name", name);
    json_value(out, "pid", value_integer(track.pid));
    json_value(out, "tid", value_integer(track.tid));
}

static void write_name(struct exporter *export, const char *kind, struct track track,
                       const char *name)
{
    open_event(export, "M", kind, track);
    json_open(export->out, "args", '{');
    json_text(export->out, "name", name);
    buffer_add_text(export->out, "}}");
}

static struct track state_track(const struct exporter *export, uint32_t thread)
{
    return (struct track){export->tracks[thread].pid, STATE_IDS + (int64_t)thread};
}

static struct track cpu_track(unsigned cpu, bool is_for_interrupts)
{
    return (struct track){CPU_PID, CPU_PID + 1 + 2 * (int64_t)cpu + is_for_interrupts};
}

/* A thread whose id is unknown, or was another's before, gets one of ours. */
static void write_names(struct exporter *export, const bool *picked)
{
    const struct trace_index *trace = export->trace;
    AUTO_MAP struct map used = {0};
    export->tracks[0] = (struct track){CPU_PID, CPU_PID};
    write_name(export, "process_name", export->tracks[0], "CPUs");
    for (unsigned i = 0; i < 2 * trace->cpus.count; i++) {
        struct buffer *name = getter_text();
        buffer_printf(name, "CPU %u%s", i / 2, i % 2 ? " interrupts" : "");
        write_name(export, "thread_name", cpu_track(i / 2, i % 2), buffer_text(name));
    }
    for (uint32_t i = 1; i < trace->threads.count; i++) {
        const struct trace_index_thread *thread = trace_index_thread(trace, i);
        if (!picked[i])
            continue;
        const bool keeps_id = thread->tid && !map_put(&used, (uint64_t)thread->tid)->number++;
        export->tracks[i] = (struct track){thread->pid ?: OWN_IDS + (int64_t)i,
                                           keeps_id ? thread->tid : OWN_IDS + (int64_t)i};
        write_name(export, "process_name", export->tracks[i],
                   trace_index_thread(trace, thread->leader)->name);
        write_name(export, "thread_name", export->tracks[i], thread->name);
        struct buffer *name = getter_text();
        thread_describe(name, "", trace, i);
        buffer_add_text(name, " state");
        write_name(export, "thread_name", state_track(export, i), buffer_text(name));
    }
}

static void write_arguments(struct exporter *export, const struct slice *slice)
{
    struct buffer *out = export->out, *text = getter_text();
    json_text(out, "cat", slice_kind_name(slice));
    json_open(out, "args", '{');
    json_value(out, "cpu", slice_cpu_value(slice));
    slice_write_members(out, export->trace, slice);
    for (struct location_walk walk = {.list = &export->trace->stacks.list,
                                     .number = slice->stack - UINT64_C(1)};
         location_walk_next(&walk);) {
        buffer_add_text(text, text->size ? "\n" : "");
        location_describe(text, walk.location);
    }
    if (text->size)
        json_text(out, "stack", buffer_text(text));
    buffer_add_text(out, "}}");
}

static void write_complete_event(struct exporter *export, const struct slice *slice,
                                 const char *name, struct track track)
{
    open_event(export, "X", name, track);
    write_time(export->out, "ts", slice->start_ns);
    write_time(export->out, "dur", slice_length_ns(slice));
    write_arguments(export, slice);
}

static void write_instant(struct exporter *export, const struct slice *slice, const char *name)
{
    open_event(export, "i", name, export->tracks[slice->thread]);
    write_time(export->out, "ts", slice->start_ns);
    json_text(export->out, "s", "t");
    write_arguments(export, slice);
}

/* One end of an asynchronous event or of an arrow. */
static void open_end(struct exporter *export, const char *phase, const char *name,
                     struct track track, const struct slice *slice, int64_t time_ns)
{
    open_event(export, phase, name, track);
    write_time(export->out, "ts", time_ns);
    json_value(export->out, "id", value_integer(slice - export->trace->slices.items));
}

static void write_overlapping(struct exporter *export, const struct slice *slice, const char *name)
{
    const struct track track = export->tracks[slice->thread];
    open_end(export, "b", name, track, slice, slice->start_ns);
    write_arguments(export, slice);
    open_end(export, "e", name, track, slice, slice->end_ns);
    json_text(export->out, "cat", slice_kind_name(slice));
    json_close(export->out, '}');
}

/* From the waker's slice to the next of the woken thread, which is its time on a CPU. */
static void write_arrow(struct exporter *export, const struct slice *delay)
{
    open_end(export, "s", "wakeup", state_track(export, delay->other), delay, delay->start_ns);
    buffer_add_text(export->out, ",\"cat\":\"wakeup\"}");
    open_end(export, "f", "wakeup", state_track(export, delay->thread), delay, delay->end_ns);
    buffer_add_text(export->out, ",\"cat\":\"wakeup\"}");
}

static void write_slice(struct exporter *export, const struct slice *slice, const bool *picked)
{
    struct shown room;
    const char *name = slice_name(export->trace, slice, &room);
    const enum slice_kind kind = slice->kind;
    if (kind == SLICE_RUNNABLE && slice->detail == RELEASE_THREAD && !slice->lacks_end &&
        picked[slice->other])
        write_arrow(export, slice);
    if (kind == SLICE_RUNNING)
        write_complete_event(export, slice, trace_index_thread(export->trace, slice->thread)->name,
                             cpu_track(slice->cpu, false));
    if (slice_is_state(slice))
        write_complete_event(export, slice, name, state_track(export, slice->thread));
    else if (kind == SLICE_CALL || kind == SLICE_GAP)
        write_complete_event(export, slice, name, export->tracks[slice->thread]);
    else if (kind == SLICE_INTERRUPT)
        write_complete_event(export, slice, name, cpu_track(slice->cpu, true));
    else if (slice_length_ns(slice))
        write_overlapping(export, slice, name);
    else
        write_instant(export, slice, name);
}

void sched_write_chrome(const struct stream_out *stream, const struct excerpt *excerpt)
{
    const struct trace_index *trace = excerpt->trace;
    AUTO_FREE struct track *tracks = alloc_zeroed(trace->threads.count, sizeof *tracks);
    struct exporter export = {.out = stream->out, .trace = trace, .tracks = tracks};
    buffer_add_text(export.out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
    write_names(&export, excerpt->picked);
    vec_each (slice, &trace->slices) {
        if (excerpt_has(excerpt, slice))
            write_slice(&export, slice, excerpt->picked);
        if (!stream_goes_on(stream))
            return;
    }
    buffer_add_text(export.out, "\n]}\n");
}
