#include "libcore/instruments/syscalls/tracefs_events.h"

#include <assert.h>
#include <stdio.h>
#include <unistd.h>

#include "libcore/base/text.h"

enum {
    TOTAL_BUFFER_BYTES = 64 << 20,
    MIN_CPU_BUFFER_BYTES = 1 << 20,
    MAX_CPU_BUFFER_BYTES = 16 << 20
};
enum { MAX_VALUES = 3, KERNEL_NAME_LIMIT = 165 };

struct layout {
    enum call_event_kind kind;
    struct trace_field values[MAX_VALUES], texts[SYSCALL_OPERANDS];
    struct trace_field arguments;
};

enum need { REQUIRED, FOR_TOTALS, FOR_DISKS };

/* Those that end something are enabled before those that begin it. */
static const struct plain_event {
    const char *name;
    enum call_event_kind kind;
    enum need need;
    const char *values[MAX_VALUES], *text;
} plain_events[] = {
    {"sched/sched_process_exit", CALL_EVENT_DEATH, REQUIRED},
    {"task/task_newtask", CALL_EVENT_BIRTH, REQUIRED, {"pid", "clone_flags"}},
    {"task/task_rename", CALL_EVENT_RENAME, REQUIRED, {"pid"}, "newcomm"},
    {"sched/sched_process_exec", CALL_EVENT_EXEC, REQUIRED, {"old_pid"}, "filename"},
    {"sched/sched_switch", CALL_EVENT_SWITCH, REQUIRED, {"prev_pid", "prev_state", "next_pid"}},
    {"raw_syscalls/sys_exit", CALL_EVENT_EXIT, REQUIRED, {"id", "ret"}},
    {"raw_syscalls/sys_enter", CALL_EVENT_ENTER, REQUIRED, {"id"}},
    {"exceptions/page_fault_user", CALL_EVENT_FAULT, FOR_TOTALS},
    {"exceptions/page_fault_kernel", CALL_EVENT_FAULT, FOR_TOTALS},
    {"block/block_bio_queue", CALL_EVENT_DISK, FOR_DISKS, {"dev", "sector", "nr_sector"}, "rwbs"},
};

static bool enable(struct call_events *events, const char *name, unsigned id, struct layout layout)
{
    map_put(&events->layouts, id)->pointer = alloc_copy(&layout, sizeof layout);
    return trace_event_enable(&events->instance, name);
}

static bool enable_plain(struct call_events *events, const struct plain_event *event)
{
    CLEANUP(trace_format_free) struct trace_format format = {0};
    if (!trace_format_read(&format, &events->instance, event->name))
        return false;
    struct layout layout = {.kind = event->kind,
                            .texts = {trace_format_field(&format, event->text)},
                            .arguments = trace_format_field(&format, "args")};
    for (size_t i = 0; i < MAX_VALUES; i++)
        layout.values[i] = trace_format_field(&format, event->values[i]);
    return enable(events, event->name, format.id, layout);
}

/* The name of the field that holds an operand's path, or NULL. The call's number comes first. */
static const char *path_field(const struct trace_format *format, const struct operand *operand)
{
    return operand->path + 1U < format->fields.count ? format->fields.items[operand->path + 1].name
                                                     : NULL;
}

/* A probe gives the path whole and exact. */
static bool enable_probe(struct call_events *events, const struct syscall *call, const char *event,
                         const struct trace_format *format)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "syscalls.%s", text_base_name(event));
    for (size_t i = 0; i < SYSCALL_OPERANDS; i++)
        if (path_field(format, &call->operands[i]))
            buffer_printf(&text, " name%zu=+0($%s):ustring", i,
                          path_field(format, &call->operands[i]));
    if (!tracefs_add_probe(&events->instance, call->name, buffer_text(&text)))
        return false;

    CLEANUP(trace_format_free) struct trace_format probe = {0};
    buffer_format(&text, "%s/%s", events->instance.name, call->name);
    return trace_format_read(&probe, &events->instance, buffer_text(&text)) &&
           enable(events, text.data, probe.id,
                  (struct layout){.kind = CALL_EVENT_NAMES,
                                  .texts = {trace_format_field(&probe, "name0"),
                                            trace_format_field(&probe, "name1")}});
}

/*
 * Only paths are taken from such an event. That of a write has the payload, and is never enabled.
 */
static void enable_copies(struct call_events *events, const struct syscall *call, const char *event,
                          const struct trace_format *format)
{
    struct layout layout = {.kind = CALL_EVENT_NAMES};
    for (size_t i = 0; i < SYSCALL_OPERANDS; i++) {
        char name[64];
        snprintf(name, sizeof name, "__%s_val", path_field(format, &call->operands[i]) ?: "");
        layout.texts[i] = trace_format_field(format, name);
    }
    if (layout.texts[0].size || layout.texts[1].size)
        events->mangles_names |= enable(events, event, format->id, layout);
}

static void enable_names(struct call_events *events, const struct syscall *call, bool can_probe)
{
    const struct trace_event_name event = trace_event_of_call(call->name);
    CLEANUP(trace_format_free) struct trace_format format = {0};
    if (trace_format_read(&format, &events->instance, event.text) &&
        !(can_probe && enable_probe(events, call, event.text, &format)))
        enable_copies(events, call, event.text, &format);
}

/* The table of descriptors needs every path, whichever classes the user wants. */
static void enable_all_names(struct call_events *events)
{
    AUTO_BUFFER struct buffer text = {0};
    tracefs_read(&events->instance, "../../README", &text);
    const bool can_probe = strstr(buffer_text(&text), "<attached-group>.<attached-event>");
    buffer_format(&text, "%d", KERNEL_NAME_LIMIT);
    tracefs_write(&events->instance, "syscall_user_buf_size", buffer_text(&text));
    for (uint32_t number = 0; number < SYSCALL_NUMBERS; number++) {
        const struct syscall *call = syscall_find(syscall_id(number, false));
        if (call->operands[0].path != NO_ARGUMENT || call->operands[1].path != NO_ARGUMENT)
            enable_names(events, call, can_probe);
    }
}

static bool enable_all(struct call_events *events, const struct trace_plan *plan,
                       struct error *error)
{
    if (!plan->totals)
        enable_all_names(events);
    for (const struct plain_event *event = plain_events;
         event < plain_events + COUNT_OF(plain_events); event++) {
        if (event->need == REQUIRED && !enable_plain(events, event))
            return tracefs_fail(event->name, error);
        if (event->need == FOR_TOTALS && plan->totals)
            events->has_faults = enable_plain(events, event);
        if (event->need == FOR_DISKS && !plan->totals && plan->wanted[TABLE_DISK][DISK_READ])
            enable_plain(events, event);
    }
    return tracefs_write(&events->instance, "tracing_on", "1") || tracefs_fail("tracing_on", error);
}

bool call_events_open(struct call_events *events, struct error *error)
{
    const long cpus = sysconf(_SC_NPROCESSORS_CONF);
    const size_t bytes = (size_t)CLAMP(TOTAL_BUFFER_BYTES / MAX(cpus, 1), MIN_CPU_BUFFER_BYTES,
                                       MAX_CPU_BUFFER_BYTES);
    CLEANUP(trace_format_free) struct trace_format format = {0};
    *events = (struct call_events){0};
    return tracefs_open(&events->instance, bytes, error) &&
           (trace_format_read(&format, &events->instance, "raw_syscalls/sys_enter") ||
            tracefs_fail("event for system calls", error)) &&
           (tracefs_write(&events->instance, "options/event-fork", "1") ||
            tracefs_fail("event-fork", error)) &&
           trace_ring_open(&events->ring, &events->instance, bytes, error);
}

/* An empty list would mean every task, so no event is enabled before there is one. */
bool call_events_follow(struct call_events *events, const struct trace_plan *plan, const char *ids,
                        struct error *error)
{
    if (!tracefs_write(&events->instance, "set_event_pid", ids))
        return tracefs_fail("set_event_pid", error);
    events->is_recording = events->is_recording || enable_all(events, plan, error);
    return events->is_recording;
}

/*
 * The length of the part that is certainly right. The kernel's copy has dots for the bytes from
 * 0x80 to 0x9f, so a dot inside a UTF-8 character shows where it was changed.
 */
static size_t sound_length(const char *copy)
{
    size_t length = 0;
    for (; copy[length] && length < KERNEL_NAME_LIMIT; length++) {
        const uint8_t lead = (uint8_t)copy[length];
        const size_t size = lead < 0xc2 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
        if (size > 1 && memchr(copy + length, '.', strnlen(copy + length, size)))
            break;
    }
    return length;
}

/* The kernel marks a copy that it has cut. A probe may put a word for what it cannot read. */
static void tidy_name(struct call_event *event, size_t index, bool is_copy)
{
    char *text = event->texts[index];
    if (text && is_copy && text[sound_length(text)]) {
        text[sound_length(text)] = '\0';
        event->cut[index] = true;
    } else if (text && !is_copy && strcmp(text, "(fault)") == 0) {
        free(text);
        event->texts[index] = NULL;
    }
}

static void take_record(void *context, const struct trace_data *data)
{
    struct call_events *events = context;
    const struct layout *layout = map_get(&events->layouts, trace_data_id(data));
    if (!layout)
        return;
    struct call_event *event =
        vec_push(&events->queue, (struct call_event){.time_ns = data->time_ns,
                                                     .order = events->order++,
                                                     .task = trace_data_task(data),
                                                     .kind = layout->kind});
    for (size_t i = 0; i < MAX_VALUES && layout->kind != CALL_EVENT_NAMES; i++)
        event->values[i] = trace_data_number(data, layout->values[i]);
    const struct trace_field arguments = layout->arguments;
    if (arguments.size == SYSCALL_ARGUMENTS * sizeof(uint64_t) &&
        arguments.offset + arguments.size <= data->size)
        memcpy(&event->values[1], data->bytes + arguments.offset, arguments.size);
    for (size_t i = 0; i < SYSCALL_OPERANDS; i++) {
        if (!layout->texts[i].size)
            continue;
        event->texts[i] = trace_data_text(data, layout->texts[i]);
        if (layout->kind == CALL_EVENT_NAMES)
            tidy_name(event, i, events->mangles_names);
    }
}

struct ring_progress call_events_read(struct call_events *events)
{
    const struct ring_progress progress = trace_ring_read(&events->ring, take_record, events);
    events->gap_until_ns = MAX(events->gap_until_ns, progress.gap_until_ns);
    return progress;
}

static int compare_events(const void *left, const void *right)
{
    const struct call_event *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE((int32_t)(a->order - b->order), 0);
}

void call_events_sort(struct call_events *events)
{
    size_t sorted = 1;
    while (sorted < events->queue.count &&
           events->queue.items[sorted - 1].time_ns <= events->queue.items[sorted].time_ns)
        sorted++;
    if (sorted < events->queue.count)
        vec_sort(&events->queue, compare_events);
}

void call_events_consume(struct call_events *events, size_t count)
{
    assert(count <= events->queue.count);
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        for (size_t text = 0; text < SYSCALL_OPERANDS; text++)
            free(events->queue.items[i].texts[text]);
    events->queue.count -= count;
    memmove(events->queue.items, events->queue.items + count,
            events->queue.count * sizeof *events->queue.items);
}
