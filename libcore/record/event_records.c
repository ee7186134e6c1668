/* The type of each kind of event, and the copying, writing and reading that follow from it. */

#include "libcore/record/event_records.h"

#include <assert.h>

/* clang-format off */
#define NUMBER(member) {.type = FIELD_NUMBER, .offset = offsetof(OWNER, member)}
#define FLAG(member) {.type = FIELD_FLAG, .offset = offsetof(OWNER, member)}
#define TEXT(member) {.type = FIELD_TEXT, .offset = offsetof(OWNER, member)}
#define FD(member) {.type = FIELD_FD, .offset = offsetof(OWNER, member)}
#define BYTES(member, count) {FIELD_BYTES, offsetof(OWNER, member), .size = offsetof(OWNER, count)}
#define COUNTS(member) {FIELD_COUNTS, offsetof(OWNER, member), .size = COUNT_OF(((OWNER *)0)->member)}
#define LIST(member, count, shape) {FIELD_LIST, offsetof(OWNER, member), .size = offsetof(OWNER, count), .item = &(shape)}
#define DEFAULTS(...) (&(const OWNER){__VA_ARGS__})
#define SHAPE(name, defaults, ...) ITEM_SHAPE(name, 0, defaults, __VA_ARGS__)
#define ITEM_SHAPE(name, limit, defaults, ...) \
    static const struct field name##_fields[] = {__VA_ARGS__}; \
    static const struct shape name = {.fields = name##_fields, .count = COUNT_OF(name##_fields), \
                                      .blank = (defaults), .size = sizeof(OWNER), .most = (limit)}

/* The order of the fields is the format: add only at the end, and to auscult(5) as well. */

#define OWNER struct named_frame
ITEM_SHAPE(frame_shape, MAX_STACK_FRAMES, DEFAULTS(.offset = -1, .line = -1),
    TEXT(function), TEXT(module), TEXT(file), NUMBER(offset), NUMBER(line), FLAG(guessed),
    FLAG(is_runtime), FLAG(is_interpreter));
#undef OWNER

#define OWNER struct file_call
SHAPE(call_shape, &file_call_unknown,
    NUMBER(time_ns), NUMBER(pid), NUMBER(tid), TEXT(name), TEXT(process_name), NUMBER(classes),
    FLAG(blocked), FLAG(has_result), FLAG(waited), NUMBER(result), NUMBER(elapsed_ns),
    NUMBER(blocked_ns), NUMBER(fd), NUMBER(new_fd), NUMBER(bytes), NUMBER(offset), NUMBER(length),
    TEXT(flags), NUMBER(path_count),
    TEXT(paths[0].text), TEXT(paths[0].endpoints), FLAG(paths[0].cut), FLAG(paths[0].deleted),
    TEXT(paths[1].text), TEXT(paths[1].endpoints), FLAG(paths[1].cut), FLAG(paths[1].deleted),
    NUMBER(mode), NUMBER(uid), NUMBER(gid), TEXT(address), TEXT(device), NUMBER(sector),
    LIST(frames, depth, frame_shape));
#undef OWNER

#define OWNER struct call_totals
ITEM_SHAPE(totals_shape, MAX_CALL_KINDS, DEFAULTS(.name = ""),
    TEXT(name), FLAG(idles), NUMBER(count), NUMBER(cpu_ns), NUMBER(wait_ns), NUMBER(max_ns),
    COUNTS(failures), COUNTS(latency.buckets));
#undef OWNER

#define OWNER struct thread_call
ITEM_SHAPE(thread_shape, 1 << 20, DEFAULTS(.pid = -1, .tid = -1, .elapsed_ns = -1, .waited_ns = -1),
    NUMBER(pid), NUMBER(tid), TEXT(name), NUMBER(calls), TEXT(call), TEXT(path), FLAG(idles),
    NUMBER(elapsed_ns), NUMBER(waited_ns), TEXT(endpoints));
#undef OWNER

#define OWNER struct syscall_totals
SHAPE(syscall_totals_shape, DEFAULTS(.usage = {-1, -1, -1, -1, -1, -1, -1}),
    NUMBER(time_ns), NUMBER(elapsed_ns),
    LIST(totals, total_count, totals_shape), LIST(threads, thread_count, thread_shape),
    NUMBER(usage.switches), NUMBER(usage.preemptions), NUMBER(usage.faults),
    NUMBER(usage.major_faults), NUMBER(usage.cpu_ns), NUMBER(usage.system_ns),
    NUMBER(usage.alive_ns));
#undef OWNER

#define OWNER struct named_location
SHAPE(location_shape, DEFAULTS(.outer = -1),
    TEXT(function), TEXT(short_name), TEXT(module), TEXT(file), NUMBER(line), NUMBER(offset),
    NUMBER(load_address), NUMBER(outer), FLAG(is_inlined), TEXT(build_id), FLAG(is_kernel),
    FLAG(is_guessed), NUMBER(address), NUMBER(pseudo_frame), NUMBER(replaces), FLAG(is_runtime),
    FLAG(is_interpreter));
#undef OWNER

#define OWNER int64_t
ITEM_SHAPE(number_shape, MAX_STACK_FRAMES, DEFAULTS(-1),
    {.type = FIELD_NUMBER});
#undef OWNER

#define OWNER struct heap_site
SHAPE(site_shape, DEFAULTS(0),
    NUMBER(identity), NUMBER(stack), NUMBER(size_class), TEXT(contents),
    NUMBER(live.blocks), NUMBER(live.bytes), NUMBER(at_peak.blocks), NUMBER(at_peak.bytes),
    NUMBER(total.blocks), NUMBER(total.bytes));
#undef OWNER

#define OWNER struct sampling_setup
SHAPE(setup_shape, DEFAULTS(0),
    TEXT(event), NUMBER(unit_ns), NUMBER(unit_bytes), FLAG(has_all_states), FLAG(is_by_ticks),
    TEXT(kernel), FLAG(is_exact));
#undef OWNER

#define OWNER struct numbered_thread
SHAPE(numbered_shape, DEFAULTS(.name = ""),
    NUMBER(number), NUMBER(pid), NUMBER(tid), NUMBER(leader), TEXT(name));
#undef OWNER

#define OWNER struct timed_sample
SHAPE(timed_shape, DEFAULTS(.weight = 1, .cpu = -1),
    NUMBER(time_ns), NUMBER(thread), NUMBER(stack), NUMBER(weight), NUMBER(cpu), FLAG(is_blocked), NUMBER(calls));
#undef OWNER

#define OWNER struct code_row
ITEM_SHAPE(row_shape, MAX_FUNCTION_SIZE, DEFAULTS(0),
    NUMBER(offset), NUMBER(location), TEXT(callee));
#undef OWNER

#define OWNER struct function_code
SHAPE(code_shape, DEFAULTS(0),
    NUMBER(machine), NUMBER(modified_ns), BYTES(bytes, size), LIST(rows, row_count, row_shape));
#undef OWNER

/* EVENT_END as it is recorded. */
struct outcome {
    int64_t time_ns;
    uint64_t error_kind;
    const char *text;
};

#define OWNER struct outcome
SHAPE(outcome_shape, DEFAULTS(.text = ""), NUMBER(time_ns), NUMBER(error_kind), TEXT(text));
#undef OWNER

/* Payloads that lie in the event itself. */
#define OWNER struct event
SHAPE(ready_shape, DEFAULTS(.label = {.source = "", .targets = ""}),
    NUMBER(time_ns), NUMBER(label.stream_type), TEXT(label.targets), TEXT(label.source));
SHAPE(count_shape, DEFAULTS(0), NUMBER(time_ns), NUMBER(count));
SHAPE(time_shape, DEFAULTS(0), NUMBER(time_ns));
SHAPE(text_shape, DEFAULTS(.text = ""), NUMBER(time_ns), {.type = FIELD_UNUSED}, TEXT(text));
SHAPE(stack_shape, DEFAULTS(0), LIST(stack.locations, stack.depth, number_shape));
SHAPE(block_shape, DEFAULTS(0),
    NUMBER(trace_records.time_ns), NUMBER(trace_records.count), BYTES(trace_records.bytes, trace_records.size));

/* The remaining shapes are only for copying, so they list only pointers and descriptors. */
static const struct shape plain_frame_shape = {.size = sizeof(struct frame)};
static const struct shape error_shape = {.size = sizeof(struct error)};
static const struct shape info_shape = {.size = sizeof(struct process_info)};
SHAPE(sample_shape, NULL, LIST(sample.frames, sample.depth, plain_frame_shape));
SHAPE(snapshot_shape, NULL, BYTES(snapshot.bytes, snapshot.size));
SHAPE(fd_shape, NULL, FD(fd));
#undef OWNER

#define OWNER struct module
SHAPE(module_shape, NULL, TEXT(path), FD(fd), FD(debug_fd));
#undef OWNER

#define OWNER struct counter_reading
SHAPE(reading_shape, NULL, TEXT(obstacle));
#undef OWNER
/* clang-format on */

enum {
    POINTED_TO = 1 << 0, /* the shape is that of `*event->payload`, not of the event */
    RECORDED = 1 << 1,
    TIMED = 1 << 2,   /* the payload's first field is the event's time */
    FLUSHED = 1 << 3, /* a recorder writes out what it has */
};

static const struct event_type {
    const struct shape *shape;
    unsigned traits;
} types[EVENT_KINDS] = {
    [EVENT_SNAPSHOT] = {&snapshot_shape, RECORDED | FLUSHED},
    [EVENT_READY] = {&ready_shape, RECORDED | FLUSHED},
    [EVENT_CALL] = {&call_shape, POINTED_TO | RECORDED | TIMED},
    [EVENT_TOTALS] = {&syscall_totals_shape, POINTED_TO | RECORDED | TIMED},
    [EVENT_LOST] = {&count_shape, RECORDED | FLUSHED},
    [EVENT_NOTICE] = {&text_shape, RECORDED | FLUSHED},
    [EVENT_CAUGHT_UP] = {&time_shape, RECORDED | FLUSHED},
    [EVENT_END] = {&error_shape, POINTED_TO | RECORDED | FLUSHED},
    [EVENT_LOCATION] = {&location_shape, POINTED_TO | RECORDED},
    [EVENT_STACK] = {&stack_shape, RECORDED},
    [EVENT_SITE] = {&site_shape, POINTED_TO | RECORDED},
    [EVENT_SETUP] = {&setup_shape, POINTED_TO | RECORDED},
    [EVENT_NUMBERED_THREAD] = {&numbered_shape, POINTED_TO | RECORDED},
    [EVENT_TIMED_SAMPLE] = {&timed_shape, POINTED_TO | RECORDED | TIMED},
    [EVENT_CODE] = {&code_shape, POINTED_TO | RECORDED},
    [EVENT_TICKS] = {&count_shape, RECORDED},
    [EVENT_RESUMED] = {&time_shape, RECORDED},
    [EVENT_TRACE_RECORDS] = {&block_shape, RECORDED | TIMED},
    [EVENT_MODULE] = {&module_shape, POINTED_TO},
    [EVENT_LABEL] = {&text_shape},
    [EVENT_RUNTIME_LOCATION] = {&location_shape, POINTED_TO},
    [EVENT_JIT_MAP] = {&fd_shape},
    [EVENT_PROCESS_INFO] = {&info_shape, POINTED_TO},
    [EVENT_THREAD] = {&text_shape},
    [EVENT_MAIN_THREAD] = {&text_shape},
    [EVENT_EXIT] = {&time_shape},
    [EVENT_SAMPLE] = {&sample_shape},
    [EVENT_READING] = {&reading_shape, POINTED_TO},
    [EVENT_HITS] = {&block_shape},
    [EVENT_COST] = {&count_shape},
};

/* Room for any recorded payload that an event points to. */
union payload {
    struct file_call call;
    struct syscall_totals syscall_totals;
    struct named_location location;
    struct heap_site site;
    struct sampling_setup setup;
    struct numbered_thread thread;
    struct timed_sample timed;
    struct function_code code;
};

bool event_is_flushed(enum event_kind kind)
{
    return types[kind].traits & FLUSHED;
}

void event_copy(struct event *event, struct copy_store *store)
{
    const struct event_type *type = &types[event->kind];
    assert(type->shape);
    if (!(type->traits & POINTED_TO)) {
        fields_copy(type->shape, event, store);
    } else if (event->payload) {
        void *copy = copy_store_add(store, event->payload, type->shape->size);
        fields_copy(type->shape, copy, store);
        event->payload = copy;
    }
}

static void write_outcome(struct buffer *out, const struct event *event)
{
    const struct error *error = event->error;
    fields_write(out, &outcome_shape,
                 &(struct outcome){.time_ns = event->time_ns,
                                   .error_kind = error ? error->kind : ERROR_NONE,
                                   .text = error ? error->text : NULL});
}

void event_write(struct buffer *out, struct buffer *scratch, const struct event *event)
{
    const struct event_type *type = &types[event->kind];
    if (!(type->traits & RECORDED))
        return;
    scratch->size = 0;
    /* The kinds that come by the million name their shapes, so that they get unrolled code. */
    if (event->kind == EVENT_CALL)
        fields_write(scratch, &call_shape, event->call);
    else if (event->kind == EVENT_TIMED_SAMPLE)
        fields_write(scratch, &timed_shape, event->timed);
    else if (event->kind == EVENT_SNAPSHOT)
        buffer_add(scratch, event->snapshot.bytes, event->snapshot.size);
    else if (event->kind == EVENT_END)
        write_outcome(scratch, event);
    else
        fields_write(scratch, type->shape, type->traits & POINTED_TO ? event->payload : event);
    recording_add_record(out, event->kind, scratch->data, scratch->size);
}

void event_reader_free(struct event_reader *reader)
{
    for (size_t i = 0; i < MAX_LISTS; i++)
        buffer_free(&reader->lists[i]);
}

static bool read_outcome(struct bytes bytes, struct event_sink sink)
{
    struct outcome outcome;
    struct error error;
    if (!fields_read(&outcome_shape, bytes, &outcome, NULL))
        return false;
    if (outcome.error_kind)
        error_set(&error, outcome.error_kind < ERROR_KINDS ? outcome.error_kind : ERROR_FAILED,
                  "%s", outcome.text);
    event_send(sink, (struct event){.kind = EVENT_END,
                                    .time_ns = outcome.time_ns,
                                    .error = outcome.error_kind ? &error : NULL});
    return true;
}

FIELDS_INLINE bool read_as(enum event_kind kind, struct bytes bytes, struct event_reader *reader,
                           struct event_sink sink)
{
    const struct event_type *type = &types[kind];
    union payload payload;
    struct event event = {.payload = &payload};
    void *object = type->traits & POINTED_TO ? (void *)&payload : &event;
    assert(object == &event || type->shape->size <= sizeof payload);
    if (!fields_read(type->shape, bytes, object, reader->lists))
        return false;
    event.kind = kind;
    if (type->traits & TIMED)
        event.time_ns = FIELD_AT(int64_t, object, type->shape->fields[0].offset);
    sink.take(sink.context, &event);
    return true;
}

bool event_read(struct event_reader *reader, const struct record *record, struct event_sink sink)
{
    const struct bytes bytes = bytes_of(record->bytes, record->size);
    switch (record->kind) {
    case EVENT_CALL:
        return read_as(EVENT_CALL, bytes, reader, sink);
    case EVENT_TIMED_SAMPLE:
        return read_as(EVENT_TIMED_SAMPLE, bytes, reader, sink);
    case EVENT_SNAPSHOT:
        event_send(sink, (struct event){.kind = EVENT_SNAPSHOT,
                                        .snapshot = {record->bytes, record->size}});
        return true;
    case EVENT_END:
        return read_outcome(bytes, sink);
    default:
        return record->kind >= EVENT_KINDS || !(types[record->kind].traits & RECORDED) ||
               read_as((enum event_kind)record->kind, bytes, reader, sink);
    }
}
