#include "libcore/record/event_records.h"

#include "libcore/base/text.h"

/* The order of the fields is the format: add only at the end, and to auscult(5) as well. */
/* clang-format off */
#define NUMBER(member) {FIELD_NUMBER, offsetof(OWNER, member)}
#define FLAG(member) {FIELD_FLAG, offsetof(OWNER, member)}
#define TEXT(member) {FIELD_TEXT, offsetof(OWNER, member)}
#define BYTES(member, count) {FIELD_BYTES, offsetof(OWNER, member), offsetof(OWNER, count)}
#define COUNTS(member) {FIELD_COUNTS, offsetof(OWNER, member), COUNT_OF(((OWNER *)0)->member)}
#define LIST(member, count, shape) {FIELD_LIST, offsetof(OWNER, member), offsetof(OWNER, count), &(shape)}
#define SHAPE(fields, blank, most) {fields, COUNT_OF(fields), &(blank), sizeof(OWNER), most}

#define OWNER struct call_frame
static const OWNER blank_frame = {.offset = -1, .line = -1};
static const struct field frame_fields[] = {
    TEXT(function), TEXT(module), TEXT(file), NUMBER(offset), NUMBER(line), FLAG(guessed),
};
static const struct shape frame_shape = SHAPE(frame_fields, blank_frame, MAX_STACK_FRAMES);
#undef OWNER

#define OWNER struct file_call
static const struct field call_fields[] = {
    NUMBER(time_ns), NUMBER(pid), NUMBER(tid), TEXT(name), TEXT(process_name), NUMBER(classes),
    FLAG(blocked), FLAG(has_result), FLAG(waited), NUMBER(result), NUMBER(elapsed_ns),
    NUMBER(blocked_ns), NUMBER(fd), NUMBER(new_fd), NUMBER(bytes), NUMBER(offset), NUMBER(length),
    TEXT(flags), NUMBER(path_count),
    TEXT(paths[0].text), TEXT(paths[0].endpoints), FLAG(paths[0].cut), FLAG(paths[0].deleted),
    TEXT(paths[1].text), TEXT(paths[1].endpoints), FLAG(paths[1].cut), FLAG(paths[1].deleted),
    NUMBER(mode), NUMBER(uid), NUMBER(gid), TEXT(address), TEXT(device), NUMBER(sector),
    LIST(frames, depth, frame_shape),
};
static const struct shape call_shape = SHAPE(call_fields, file_call_unknown, 0);
#undef OWNER

#define OWNER struct call_totals
static const OWNER blank_totals = {.name = ""};
static const struct field totals_fields[] = {
    TEXT(name), FLAG(idles), NUMBER(count), NUMBER(cpu_ns), NUMBER(wait_ns), NUMBER(max_ns),
    COUNTS(failures), COUNTS(latency.buckets),
};
static const struct shape totals_shape = SHAPE(totals_fields, blank_totals, MAX_CALL_KINDS);
#undef OWNER

#define OWNER struct thread_call
static const OWNER blank_thread = {.pid = -1, .tid = -1, .elapsed_ns = -1, .waited_ns = -1};
static const struct field thread_fields[] = {
    NUMBER(pid), NUMBER(tid), TEXT(name), NUMBER(calls), TEXT(call), TEXT(path), FLAG(idles),
    NUMBER(elapsed_ns), NUMBER(waited_ns), TEXT(endpoints),
};
static const struct shape thread_shape = SHAPE(thread_fields, blank_thread, 1 << 20);
#undef OWNER

#define OWNER struct syscall_totals
static const OWNER blank_syscall_totals = {.usage = {-1, -1, -1, -1, -1, -1, -1}};
static const struct field syscall_totals_fields[] = {
    NUMBER(time_ns), NUMBER(elapsed_ns),
    LIST(totals, total_count, totals_shape), LIST(threads, thread_count, thread_shape),
    NUMBER(usage.switches), NUMBER(usage.preemptions), NUMBER(usage.faults),
    NUMBER(usage.major_faults), NUMBER(usage.cpu_ns), NUMBER(usage.system_ns),
    NUMBER(usage.alive_ns),
};
static const struct shape syscall_totals_shape = SHAPE(syscall_totals_fields, blank_syscall_totals, 0);
#undef OWNER

#define OWNER struct named_location
static const OWNER blank_location = {.outer = -1};
static const struct field location_fields[] = {
    TEXT(function), TEXT(short_name), TEXT(module), TEXT(file), NUMBER(line), NUMBER(offset),
    NUMBER(load_address), NUMBER(outer), FLAG(is_inlined), TEXT(build_id), FLAG(is_kernel),
    FLAG(is_guessed), NUMBER(address), NUMBER(pseudo_frame), NUMBER(replaces),
};
static const struct shape location_shape = SHAPE(location_fields, blank_location, 0);
#undef OWNER

#define OWNER int64_t
static const OWNER blank_number = -1;
static const struct field number_fields[] = {{FIELD_NUMBER}};
static const struct shape number_shape = SHAPE(number_fields, blank_number, MAX_STACK_FRAMES);
#undef OWNER

#define OWNER struct named_stack
static const OWNER blank_stack = {0};
static const struct field stack_fields[] = {LIST(locations, depth, number_shape)};
static const struct shape stack_shape = SHAPE(stack_fields, blank_stack, 0);
#undef OWNER

#define OWNER struct heap_site
static const OWNER blank_site = {0};
static const struct field site_fields[] = {
    NUMBER(identity), NUMBER(stack), NUMBER(size_class), TEXT(contents),
    NUMBER(live.blocks), NUMBER(live.bytes), NUMBER(at_peak.blocks), NUMBER(at_peak.bytes),
    NUMBER(total.blocks), NUMBER(total.bytes),
};
static const struct shape site_shape = SHAPE(site_fields, blank_site, 0);
#undef OWNER

#define OWNER struct sampling_setup
static const OWNER blank_setup = {0};
static const struct field setup_fields[] = {
    TEXT(event), NUMBER(unit_ns), NUMBER(unit_bytes), FLAG(has_all_states), FLAG(is_by_ticks),
    TEXT(kernel), FLAG(is_exact),
};
static const struct shape setup_shape = SHAPE(setup_fields, blank_setup, 0);
#undef OWNER

#define OWNER struct numbered_thread
static const OWNER blank_numbered = {.name = ""};
static const struct field numbered_fields[] = {
    NUMBER(number), NUMBER(pid), NUMBER(tid), NUMBER(leader), TEXT(name),
};
static const struct shape numbered_shape = SHAPE(numbered_fields, blank_numbered, 0);
#undef OWNER

#define OWNER struct timed_sample
static const OWNER blank_timed = {.weight = 1, .cpu = -1};
static const struct field timed_fields[] = {
    NUMBER(time_ns), NUMBER(thread), NUMBER(stack), NUMBER(weight), NUMBER(cpu), FLAG(is_blocked), NUMBER(calls),
};
static const struct shape timed_shape = SHAPE(timed_fields, blank_timed, 0);
#undef OWNER

#define OWNER struct code_row
static const OWNER blank_row = {0};
static const struct field row_fields[] = {NUMBER(offset), NUMBER(location), TEXT(callee)};
static const struct shape row_shape = SHAPE(row_fields, blank_row, MAX_FUNCTION_SIZE);
#undef OWNER

#define OWNER struct function_code
static const OWNER blank_code = {0};
static const struct field code_fields[] = {
    NUMBER(machine), NUMBER(modified_ns), BYTES(bytes, size), LIST(rows, row_count, row_shape),
};
static const struct shape code_shape = SHAPE(code_fields, blank_code, 0);
#undef OWNER

#define OWNER struct trace_block
static const OWNER blank_records = {0};
static const struct field trace_records_fields[] = {NUMBER(time_ns), NUMBER(count), BYTES(bytes, size)};
static const struct shape trace_records_shape = SHAPE(trace_records_fields, blank_records, 0);
#undef OWNER

/* All the other events. */
struct mark {
    int64_t time_ns;
    uint64_t number;
    const char *text, *source;
};

#define OWNER struct mark
static const OWNER blank_mark = {.text = "", .source = ""};
static const struct field mark_fields[] = {NUMBER(time_ns), NUMBER(number), TEXT(text), TEXT(source)};
static const struct shape mark_shape = SHAPE(mark_fields, blank_mark, 0);
#undef OWNER
/* clang-format on */

static const enum record_kind record_kinds[EVENT_END + 1] = {
    [EVENT_READY] = RECORD_READY,         [EVENT_CALL] = RECORD_CALL,
    [EVENT_TOTALS] = RECORD_TOTALS,       [EVENT_LOST] = RECORD_LOST,
    [EVENT_NOTICE] = RECORD_NOTICE,       [EVENT_CAUGHT_UP] = RECORD_CAUGHT_UP,
    [EVENT_END] = RECORD_FINISH,          [EVENT_LOCATION] = RECORD_LOCATION,
    [EVENT_STACK] = RECORD_STACK,         [EVENT_SITE] = RECORD_SITE,
    [EVENT_SETUP] = RECORD_SETUP,         [EVENT_NUMBERED_THREAD] = RECORD_THREAD,
    [EVENT_TIMED_SAMPLE] = RECORD_SAMPLE, [EVENT_CODE] = RECORD_CODE,
    [EVENT_TICKS] = RECORD_TICKS,         [EVENT_RESUMED] = RECORD_RESUMED,
    [EVENT_TRACE_RECORDS] = RECORD_TRACE,
};

static struct mark mark_of(const struct event *event)
{
    const int64_t time_ns = event->time_ns;
    if (event->kind == EVENT_READY && event->label)
        return (struct mark){time_ns, event->label->stream_type, event->label->targets,
                             event->label->source};
    if (event->kind == EVENT_END && event->error)
        return (struct mark){time_ns, event->error->kind, event->error->text};
    return (struct mark){time_ns,
                         event->kind == EVENT_LOST || event->kind == EVENT_TICKS ? event->count : 0,
                         event->kind == EVENT_NOTICE ? event->text : NULL};
}

void event_write(struct buffer *out, struct buffer *scratch, const struct event *event)
{
    if (!record_kinds[event->kind])
        return;
    scratch->size = 0;
    if (event->kind == EVENT_CALL) {
        fields_write(scratch, &call_shape, event->call);
    } else if (event->kind == EVENT_TOTALS) {
        fields_write(scratch, &syscall_totals_shape, event->syscall_totals);
    } else if (event->kind == EVENT_LOCATION) {
        fields_write(scratch, &location_shape, event->location);
    } else if (event->kind == EVENT_STACK) {
        fields_write(scratch, &stack_shape, &event->stack);
    } else if (event->kind == EVENT_SITE) {
        fields_write(scratch, &site_shape, event->site);
    } else if (event->kind == EVENT_SETUP) {
        fields_write(scratch, &setup_shape, event->setup);
    } else if (event->kind == EVENT_NUMBERED_THREAD) {
        fields_write(scratch, &numbered_shape, event->thread);
    } else if (event->kind == EVENT_TIMED_SAMPLE) {
        fields_write(scratch, &timed_shape, event->timed);
    } else if (event->kind == EVENT_CODE) {
        fields_write(scratch, &code_shape, event->code);
    } else if (event->kind == EVENT_TRACE_RECORDS) {
        fields_write(scratch, &trace_records_shape, &event->trace_records);
    } else {
        const struct mark mark = mark_of(event);
        fields_write(scratch, &mark_shape, &mark);
    }
    recording_add_record(out, record_kinds[event->kind], scratch->data, scratch->size);
}

void event_reader_free(struct event_reader *reader)
{
    for (size_t i = 0; i < MAX_LISTS; i++)
        buffer_free(&reader->lists[i]);
}

static void send_mark(struct event_sink sink, enum event_kind kind, const struct mark *mark)
{
    const struct stream_label label = {mark->number, mark->source, mark->text};
    struct event event = {.kind = kind, .time_ns = mark->time_ns};
    struct error error;
    if (kind == EVENT_READY) {
        event.label = &label;
    } else if (kind == EVENT_NOTICE) {
        event.text = mark->text;
    } else if (kind == EVENT_LOST || kind == EVENT_TICKS) {
        event.count = mark->number;
    } else if (kind == EVENT_END && mark->number) {
        error_set(&error, mark->number <= ERROR_SHORTAGE ? mark->number : ERROR_FAILED, "%s",
                  mark->text);
        event.error = &error;
    }
    event_send(sink, event);
}

static bool read_mark(const struct record *record, struct event_sink sink)
{
    for (size_t kind = 0; record->kind && kind < COUNT_OF(record_kinds); kind++) {
        struct mark mark;
        if (record_kinds[kind] != record->kind)
            continue;
        if (!fields_read(&mark_shape, bytes_of(record->bytes, record->size), &mark, NULL))
            return false;
        send_mark(sink, kind, &mark);
    }
    return true;
}

static bool send_event(struct event_sink sink, struct event event)
{
    event_send(sink, event);
    return true;
}

bool event_read(struct event_reader *reader, const struct record *record, struct event_sink sink)
{
    const struct bytes bytes = bytes_of(record->bytes, record->size);
    struct file_call call;
    struct syscall_totals syscall_totals;
    struct named_location location;
    struct named_stack stack;
    struct heap_site site;
    struct sampling_setup setup;
    struct numbered_thread thread;
    struct timed_sample timed;
    struct function_code code;
    struct trace_block trace_records;
    switch (record->kind) {
    case RECORD_CALL:
        return fields_read(&call_shape, bytes, &call, reader->lists) &&
               send_event(sink, (struct event){EVENT_CALL, call.time_ns, .call = &call});
    case RECORD_TOTALS:
        return fields_read(&syscall_totals_shape, bytes, &syscall_totals, reader->lists) &&
               send_event(sink, (struct event){EVENT_TOTALS, syscall_totals.time_ns,
                                               .syscall_totals = &syscall_totals});
    case RECORD_LOCATION:
        return fields_read(&location_shape, bytes, &location, NULL) &&
               send_event(sink, (struct event){EVENT_LOCATION, .location = &location});
    case RECORD_STACK:
        return fields_read(&stack_shape, bytes, &stack, reader->lists) &&
               send_event(sink, (struct event){EVENT_STACK, .stack = stack});
    case RECORD_SITE:
        return fields_read(&site_shape, bytes, &site, NULL) &&
               send_event(sink, (struct event){EVENT_SITE, .site = &site});
    case RECORD_SETUP:
        return fields_read(&setup_shape, bytes, &setup, NULL) &&
               send_event(sink, (struct event){EVENT_SETUP, .setup = &setup});
    case RECORD_THREAD:
        return fields_read(&numbered_shape, bytes, &thread, NULL) &&
               send_event(sink, (struct event){EVENT_NUMBERED_THREAD, .thread = &thread});
    case RECORD_SAMPLE:
        return fields_read(&timed_shape, bytes, &timed, NULL) &&
               send_event(sink, (struct event){EVENT_TIMED_SAMPLE, timed.time_ns, .timed = &timed});
    case RECORD_CODE:
        return fields_read(&code_shape, bytes, &code, reader->lists) &&
               send_event(sink, (struct event){EVENT_CODE, .code = &code});
    case RECORD_TRACE:
        return fields_read(&trace_records_shape, bytes, &trace_records, NULL) &&
               send_event(sink, (struct event){EVENT_TRACE_RECORDS, trace_records.time_ns,
                                               .trace_records = trace_records});
    default:
        return read_mark(record, sink);
    }
}
