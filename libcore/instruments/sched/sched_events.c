#include "libcore/instruments/sched/sched_events.h"

#include <unistd.h>

#include "libcore/base/clock.h"

enum { TOTAL_BUFFER_BYTES = 128 << 20, MIN_CPU_BYTES = 1 << 20, MAX_CPU_BYTES = 32 << 20 };
enum { MAX_VALUES = 4, FLAGS_OFFSET = 2, IN_HARDIRQ = 0x08, IN_SOFTIRQ = 0x10 };

struct tracepoint {
    const char *name;
    enum tracepoint_kind kind;
    unsigned topic; /* 0 for those that every trace needs */
    const char *values[MAX_VALUES], *texts[2];
    const char *label; /* in place of the first text */
    bool is_optional;
    unsigned unless; /* a topic that makes it unnecessary */
};

struct event_layout {
    const struct tracepoint *tracepoint;
    struct trace_field values[MAX_VALUES], texts[2], arguments;
};

/* clang-format off */
#define VECTOR(name, words)                                                                        \
    {"irq_vectors/" name "_exit", TP_IRQ_END, TOPIC_INTERRUPTS, .is_optional = true},            \
    {"irq_vectors/" name "_entry", TP_IRQ, TOPIC_INTERRUPTS, .label = (words), .is_optional = true}

static const struct tracepoint tracepoints[] = {
    {"sched/sched_switch", TP_SWITCH, 0, {"prev_pid", "prev_state", "next_pid"}, {"prev_comm", "next_comm"}},
    {"sched/sched_waking", TP_WAKE, 0, {"pid"}, {"comm"}},
    {"sched/sched_wakeup_new", TP_WAKE, 0, {"pid"}, {"comm"}},
    {"task/task_newtask", TP_NEW_TASK, 0, {"pid", "clone_flags"}, {"comm"}},
    {"task/task_rename", TP_RENAME, 0, {"pid"}, {"newcomm"}},
    {"sched/sched_process_exec", TP_EXEC, 0, {"old_pid"}},
    {"raw_syscalls/sys_exit", TP_EXIT, TOPIC_CALLS, {"id", "ret"}},
    {"raw_syscalls/sys_enter", TP_ENTER, TOPIC_CALLS, {"id"}},
    {"exceptions/page_fault_user", TP_FAULT, TOPIC_FAULTS, {"address", "error_code"}},
    {"exceptions/page_fault_kernel", TP_FAULT, TOPIC_FAULTS, {"address", "error_code"}},
    {"syscalls/sys_exit_mremap", TP_REMAPPED, TOPIC_FAULTS, {"ret"}, .is_optional = true, .unless = TOPIC_CALLS},
    {"syscalls/sys_enter_mremap", TP_REMAP, TOPIC_FAULTS, {"addr", "new_len"}, .is_optional = true, .unless = TOPIC_CALLS},
    {"irq/irq_handler_exit", TP_IRQ_END, TOPIC_INTERRUPTS},
    {"irq/irq_handler_entry", TP_IRQ, TOPIC_INTERRUPTS, .texts = {"name"}},
    {"irq/softirq_exit", TP_SOFTIRQ_END, TOPIC_INTERRUPTS},
    {"irq/softirq_entry", TP_SOFTIRQ, TOPIC_INTERRUPTS, {"vec"}},
    VECTOR("local_timer", "local timer"),
    VECTOR("reschedule", "reschedule"),
    VECTOR("call_function", "function call"),
    VECTOR("call_function_single", "function call"),
    VECTOR("irq_work", "irq work"),
    {"block/block_rq_complete", TP_DISK_END, TOPIC_DISK, {"dev", "sector", "nr_sector", "error"}},
    {"block/block_bio_complete", TP_DISK_END, TOPIC_DISK, {"dev", "sector", "nr_sector", "error"}, .label = "bio"},
    {"block/block_bio_queue", TP_DISK, TOPIC_DISK, {"dev", "sector", "nr_sector"}, {"rwbs"}},
    {"lock/contention_end", TP_LOCK_END, TOPIC_KERNEL_LOCKS, {"lock_addr"}},
    {"lock/contention_begin", TP_LOCK, TOPIC_KERNEL_LOCKS, {"lock_addr", "flags"}},
};
/* clang-format on */

static const struct tracefs_instance *main_instance(const struct sched_events *events)
{
    return &events->buffers[0].instance;
}

static bool add_instance(struct sched_events *events, size_t cpu_bytes, struct error *error)
{
    struct trace_buffer *buffer = &events->buffers[events->buffer_count++];
    return tracefs_open(&buffer->instance, cpu_bytes, error) &&
           trace_ring_open(&buffer->ring, &buffer->instance, cpu_bytes, error);
}

static bool add_layout(struct sched_events *events, const struct tracepoint *tracepoint)
{
    CLEANUP(trace_format_free) struct trace_format format = {0};
    if (!trace_format_read(&format, main_instance(events), tracepoint->name))
        return false;
    struct event_layout *layout = vec_push(
        &events->layouts,
        (struct event_layout){tracepoint, .arguments = trace_format_field(&format, "args")});
    for (size_t i = 0; i < MAX_VALUES; i++)
        layout->values[i] = trace_format_field(&format, tracepoint->values[i]);
    for (size_t i = 0; i < COUNT_OF(layout->texts); i++)
        layout->texts[i] = trace_format_field(&format, tracepoint->texts[i]);
    events->layout_of[(uint16_t)format.id] = (uint8_t)events->layouts.count;
    return true;
}

bool sched_events_open(struct sched_events *events, unsigned topics, bool is_filtered,
                       struct error *error)
{
    const long cpus = MAX(sysconf(_SC_NPROCESSORS_CONF), 1);
    events->topics = topics;
    if (!add_instance(
            events, (size_t)CLAMP(TOTAL_BUFFER_BYTES / cpus, MIN_CPU_BYTES, MAX_CPU_BYTES), error))
        return false;
    for (const struct tracepoint *each = tracepoints; each < tracepoints + COUNT_OF(tracepoints);
         each++) {
        if (each->topic & ~events->topics || each->unless & events->topics ||
            add_layout(events, each) || each->is_optional)
            continue;
        if (!each->topic)
            return tracefs_fail(each->name, error);
        events->topics &= ~each->topic;
    }
    tracefs_write(main_instance(events), "options/record-cmd", "1");
    return !is_filtered ||
           ((tracefs_write(main_instance(events), "options/event-fork", "1") ||
             tracefs_fail("event-fork", error)) &&
            (!(events->topics & TOPIC_DISK) || add_instance(events, MIN_CPU_BYTES, error)));
}

void sched_events_close(struct sched_events *events)
{
    for (; events->buffer_count; events->buffer_count--) {
        trace_ring_close(&events->buffers[events->buffer_count - 1].ring);
        tracefs_close(&events->buffers[events->buffer_count - 1].instance);
    }
    trace_queue_free(&events->queue);
    vec_free(&events->layouts);
}

bool sched_events_follow(const struct sched_events *events, const char *ids, struct error *error)
{
    return tracefs_write(main_instance(events), "set_event_pid", ids) ||
           tracefs_fail("set_event_pid", error);
}

bool sched_events_enable(struct sched_events *events, struct error *error)
{
    vec_each (layout, &events->layouts) {
        const struct tracepoint *tracepoint = layout->tracepoint;
        const size_t buffer = tracepoint->kind == TP_DISK_END ? events->buffer_count - 1 : 0;
        if (!(tracepoint->topic & ~events->topics) &&
            !trace_event_enable(&events->buffers[buffer].instance, tracepoint->name))
            return tracefs_fail(tracepoint->name, error);
    }
    return true;
}

void sched_events_switch(const struct sched_events *events, bool is_on)
{
    for (size_t i = events->buffer_count; i-- > 0;)
        tracefs_write(&events->buffers[i].instance, "tracing_on", is_on ? "1" : "0");
}

struct ring_progress sched_events_read(struct sched_events *events)
{
    struct ring_progress all = {.whole_until_ns = NEVER_NS};
    for (size_t i = 0; i < events->buffer_count; i++) {
        const struct ring_progress progress = trace_queue_read(
            &events->queue, &events->buffers[i].ring, i * events->buffers[0].ring.cpus.count);
        all.whole_until_ns = MIN(all.whole_until_ns, progress.whole_until_ns);
        all.gap_until_ns = MAX(all.gap_until_ns, progress.gap_until_ns);
        all.has_more |= progress.has_more;
    }
    return all;
}

uint64_t sched_events_overruns(const struct sched_events *events)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < events->buffer_count; i++)
        sum += trace_ring_overruns(&events->buffers[i].ring);
    return sum;
}

bool sched_events_decode(const struct sched_events *events, const struct trace_data *data,
                         struct sched_event *event)
{
    const unsigned number = events->layout_of[trace_data_id(data)];
    if (!number || data->size <= FLAGS_OFFSET)
        return false;
    const struct event_layout *layout = &events->layouts.items[number - 1];
    const char flags = data->bytes[FLAGS_OFFSET], *label = layout->tracepoint->label;
    *event = (struct sched_event){.kind = layout->tracepoint->kind,
                                  .context = flags & IN_HARDIRQ   ? BY_INTERRUPT
                                             : flags & IN_SOFTIRQ ? BY_SOFTIRQ
                                                                  : BY_THREAD,
                                  .time_ns = data->time_ns,
                                  .cpu = (uint32_t)data->cpu,
                                  .task = trace_data_task(data)};
    for (size_t i = 0; i < MAX_VALUES && layout->tracepoint->values[i]; i++)
        event->values[i] = trace_data_number(data, layout->values[i]);
    for (size_t i = 0; i < COUNT_OF(event->texts) && layout->texts[i].size; i++)
        event->texts[i] = trace_data_span(data, layout->texts[i]);
    if (label)
        event->texts[0] = (struct trace_text){label, strlen(label)};
    const size_t size = SYSCALL_ARGUMENTS * sizeof(uint64_t);
    if (layout->arguments.size == size && layout->arguments.offset + size <= data->size)
        memcpy(&event->values[1], data->bytes + layout->arguments.offset, size);
    return true;
}

unsigned sched_events_id(const struct sched_events *events, const char *event)
{
    CLEANUP(trace_format_free) struct trace_format format = {0};
    trace_format_read(&format, main_instance(events), event);
    return format.id;
}

/* The first field is the call's number, and some kernels add copies of texts at the end. */
unsigned sched_events_describe_call(const struct sched_events *events, struct syscall_id id,
                                    struct buffer *out)
{
    CLEANUP(trace_format_free) struct trace_format format = {0};
    const struct syscall_name name = syscall_name(id);
    const bool is_described =
        id.table == TABLE_NATIVE &&
        trace_format_read(&format, main_instance(events), trace_event_of_call(name.text).text);
    unsigned count = 0;
    buffer_printf(out, "%s(", name.text);
    for (; count < SYSCALL_ARGUMENTS; count++) {
        const struct named_field *field =
            count + 1 < format.fields.count ? &format.fields.items[count + 1] : NULL;
        if (is_described && (!field || field->field.is_elsewhere))
            break;
        buffer_printf(out, "%s%s", count ? "," : "", field ? field->name : "");
    }
    buffer_add_char(out, ')');
    return count;
}

bool sched_events_read_names(const struct sched_events *events, struct buffer *text)
{
    return tracefs_read(main_instance(events), "../../saved_cmdlines", text);
}
