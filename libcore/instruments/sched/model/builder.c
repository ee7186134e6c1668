/* Builds slices from the stored trace records, which may be damaged and are never trusted. */

#include "libcore/instruments/sched/model/builder.h"

#include <assert.h>

#include "libcore/instruments/sched/model/lane.h"

#define MAX_LENGTH_NS (INT64_C(1) << 55)

uint32_t builder_open(struct builder *builder, struct slice slice)
{
    struct trace_index *trace = builder->trace;
    slice.start_ns = slice.end_ns = builder->now_ns;
    vec_push(&trace->slices, slice);
    return (uint32_t)trace->slices.count;
}

struct slice *builder_close(const struct builder *builder, uint32_t *number)
{
    struct slice *slice = builder_slice(builder, *number);
    if (slice)
        slice->end_ns = builder->now_ns;
    *number = 0;
    return slice;
}

void builder_cut(const struct builder *builder, uint32_t *number)
{
    struct slice *slice = builder_close(builder, number);
    if (slice)
        slice->lacks_end = true;
}

static uint32_t number_in(const struct map *numbers, uint64_t key)
{
    const union map_value *known = key ? map_find(numbers, key) : NULL;
    return known ? (uint32_t)known->number : 0;
}

uint32_t builder_thread(const struct builder *builder, uint64_t number)
{
    return number_in(&builder->thread_numbers, number);
}

uint32_t builder_label(const struct builder *builder, uint64_t number)
{
    return number_in(&builder->label_numbers, number);
}

static void take_label(struct builder *builder, const struct trace_record *record)
{
    struct trace_index *trace = builder->trace;
    uint64_t *number = &map_put(&builder->label_numbers, record->values[0])->number;
    if (*number)
        return;
    *number = trace->labels.count;
    vec_push(&trace->labels,
             (struct label){.name = intern_text(&trace->stacks.texts, record->text)});
}

static void take_thread(struct builder *builder, const struct trace_record *record)
{
    struct trace_index *trace = builder->trace;
    uint64_t *known = &map_put(&builder->thread_numbers, record->thread)->number;
    if (!*known) {
        *known = trace->threads.count;
        vec_push(&trace->threads, (struct trace_index_thread){0});
        vec_push(&builder->threads, (struct thread_now){0});
    }
    const uint32_t number = (uint32_t)*known;
    struct trace_index_thread *thread = &trace->threads.items[number];
    thread->name = intern_text(&trace->stacks.texts, record->text);
    thread->pid = (pid_t)(record->values[1] & INT32_MAX);
    thread->tid = (pid_t)(record->values[2] & INT32_MAX);
    if (thread->is_traced && thread->space != record->values[3])
        signposts_leave(builder, number);
    thread->space = record->values[3];
    uint64_t *leader = &map_put(&builder->leaders, (uint64_t)thread->pid)->number;
    if (!*leader || !thread->pid || thread->pid == thread->tid)
        *leader = number;
    thread->leader = (uint32_t)*leader;
    if (record->values[0] == ROLE_UNTRACED || thread->has_exited)
        return;
    if (!thread->is_traced) {
        thread->is_traced = true;
        thread->is_new = record->values[0] == ROLE_NEW;
        thread->lane = alloc_zeroed(1, sizeof *thread->lane);
        vec_push(&builder->live_threads, number);
    }
    state_intervals_begin(builder, number);
}

static void take_code_name(struct builder *builder, const struct trace_record *record)
{
    void **name = &map_put(&builder->trace->code_names, record->values[0])->pointer;
    *name = *name ?: (char *)intern_text(&builder->trace->stacks.texts, record->text);
}

static void take_begin(struct builder *builder, const struct trace_record *record)
{
    builder->trace->topics = record->values[0] & ALL_TOPICS;
    if (builder_close(builder, &builder->gap))
        builder->resumed_ns = builder->now_ns;
    builder->has_begun = true;
}

/* A thread that no record defined after the previous gap has ended during that gap. */
static void take_gap(struct builder *builder, UNUSED const struct trace_record *record)
{
    size_t kept = 0;
    builder->has_begun = false;
    builder->gap = builder_open(builder, (struct slice){.kind = SLICE_GAP});
    vec_push(&builder->trace->gaps, builder->gap - 1);
    activities_cut_rest(builder);
    vec_each (thread, &builder->live_threads) {
        state_intervals_lose(builder, *thread);
        if (builder->threads.items[*thread].state)
            builder->live_threads.items[kept++] = *thread;
    }
    builder->live_threads.count = kept;
}

static void take_dropped(struct builder *builder, const struct trace_record *record)
{
    builder->trace->dropped += record->values[0];
}

static void take_trigger(struct builder *builder, const struct trace_record *record)
{
    const int64_t elapsed_ns = (int64_t)MIN(record->values[0], (uint64_t)MAX_LENGTH_NS);
    builder->trace->trigger =
        (struct slice){.start_ns = builder->now_ns - elapsed_ns,
                       .end_ns = builder->now_ns,
                       .thread = builder_thread(builder, record->thread),
                       .kind = record->values[1] ? SLICE_CALL : SLICE_RUNNABLE};
}

static void take(struct builder *builder, const struct trace_record *record)
{
    static void (*const handlers[])(struct builder *, const struct trace_record *) = {
        [TRACE_BEGIN] = take_begin,
        [TRACE_GAP] = take_gap,
        [TRACE_DROPPED] = take_dropped,
        [TRACE_STATE] = state_intervals_take_state,
        [TRACE_IN_CALL] = activities_take_in_call,
        [TRACE_SWITCH] = state_intervals_take_switch,
        [TRACE_WAKE] = state_intervals_take_wake,
        [TRACE_ENTER] = activities_take_enter,
        [TRACE_EXIT] = activities_take_exit,
        [TRACE_FAULT] = activities_take_fault,
        [TRACE_PAGE_IN] = activities_take_page_in,
        [TRACE_INTERRUPT] = activities_take_interrupt,
        [TRACE_INTERRUPT_END] = activities_take_interrupt_end,
        [TRACE_DISK] = activities_take_disk,
        [TRACE_DISK_END] = activities_take_disk_end,
        [TRACE_LOCK] = locks_take,
        [TRACE_LOCK_END] = locks_take_end,
        [TRACE_SIGNPOST] = signposts_take,
        [TRACE_STACK] = activities_take_stack,
        [TRACE_TRIGGER] = take_trigger,
        [TRACE_LABEL] = take_label,
        [TRACE_THREAD] = take_thread,
        [TRACE_CODE_NAME] = take_code_name,
    };
    struct trace_index *trace = builder->trace;
    if (record->kind == TRACE_BEGIN && !trace->started_ns)
        trace->started_ns = MAX(record->time_ns, 1);
    if (trace->started_ns && record->time_ns > trace->started_ns)
        builder->now_ns =
            CLAMP(record->time_ns - trace->started_ns, builder->now_ns, MAX_LENGTH_NS);
    const bool stands_alone = record->kind == TRACE_BEGIN || record->kind == TRACE_DROPPED ||
                              record->kind == TRACE_STACK || record->kind == TRACE_CODE_NAME;
    while (builder->cpus.count <= record->cpu) {
        vec_push(&builder->cpus, (struct cpu_now){0});
        vec_push(&trace->cpus, (struct lane){0});
    }
    if (record->kind < COUNT_OF(handlers) && handlers[record->kind] &&
        (builder->has_begun || stands_alone))
        handlers[record->kind](builder, record);
}

static void read_blocks(struct builder *builder)
{
    struct trace_index *trace = builder->trace;
    const char *start = buffer_text(&trace->bytes);
    struct bytes bytes = {.next = start};
    struct trace_record record;
    vec_each (block, &trace->blocks) {
        int64_t latest_ns = block->time_ns;
        bytes.end = start + block->end;
        for (;;) {
            builder->position = (uint32_t)(bytes.next - start) + 1;
            if (!trace_record_take(&bytes, &latest_ns, &record))
                break;
            if (trace->slices.count < 2 * (size_t)MAX_TRACE_INDEX_RECORDS)
                take(builder, &record);
        }
        if (bytes.damaged) {
            trace->problem = "holds events that make no sense";
            return;
        }
    }
}

/* A slice's kind may change until the last record, so only now can the lanes be filled. */
static void fill_lanes(struct trace_index *trace)
{
    for (uint32_t i = 0; i < trace->slices.count; i++) {
        const struct slice *slice = &trace->slices.items[i];
        assert(!i || slice[-1].start_ns <= slice->start_ns); /* lanes are searched by bisection */
        struct lane *own = trace->threads.items[slice->thread].lane;
        struct lane *cpu = slice->lacks_start && slice->kind != SLICE_RUNNING
                               ? NULL
                               : &trace->cpus.items[slice->cpu];
        if (own && slice_is_state(slice))
            vec_push(&own->state_intervals, i);
        if (cpu && slice->kind == SLICE_RUNNING &&
            (!cpu->state_intervals.count ||
             lane_item(trace, &cpu->state_intervals, cpu->state_intervals.count - 1)->end_ns <=
                 slice->start_ns))
            vec_push(&cpu->state_intervals, i);
        if (own && slice_is_activity(slice))
            vec_push(&own->activities[slice->kind], i);
        if (cpu && slice_is_activity(slice))
            vec_push(&cpu->activities[slice->kind], i);
    }
    vec_each (thread, &trace->threads)
        if (thread->lane)
            lane_index(thread->lane, trace);
    vec_each (lane, &trace->cpus)
        lane_index(lane, trace);
}

void trace_index_build(struct trace_index *trace)
{
    struct builder builder = {.trace = trace};
    vec_push(&builder.threads, (struct thread_now){0});
    vec_reserve(&trace->slices, trace->trace_record_count);
    read_blocks(&builder);
    trace->length_ns = builder.now_ns;
    activities_cut_rest(&builder);
    vec_each (thread, &builder.live_threads) {
        uint32_t *state = &builder.threads.items[*thread].state;
        activities_cut_thread(&builder, *thread);
        if (*state && !builder.gap && builder_slice(&builder, *state)->kind == SLICE_LOST)
            state_intervals_lose(&builder, *thread);
        builder_cut(&builder, state);
    }
    builder_close(&builder, &builder.gap);
    map_free(&builder.departures);
    locks_settle(&builder);
    fill_lanes(trace);
    vec_free(&builder.threads);
    vec_free(&builder.cpus);
    vec_free(&builder.live_threads);
    map_free(&builder.thread_numbers);
    map_free(&builder.label_numbers);
    map_free(&builder.leaders);
}
