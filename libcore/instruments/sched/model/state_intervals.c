/* Cuts each thread's life into state intervals of running, being runnable and being blocked. */

#include "libcore/instruments/sched/model/builder.h"

static struct slice *state_of(const struct builder *builder, uint32_t thread)
{
    return builder_slice(builder, builder->threads.items[thread].state);
}

static struct slice *change_state(struct builder *builder, uint32_t thread, struct slice next)
{
    uint32_t *state = &builder->threads.items[thread].state;
    builder_close(builder, state);
    next.thread = thread;
    *state = builder_open(builder, next);
    return builder_slice(builder, *state);
}

/* Its state stays unknown until its first event shows what it has been. */
void state_intervals_begin(struct builder *builder, uint32_t thread)
{
    const struct slice *state = state_of(builder, thread);
    if (state && state->kind != SLICE_LOST)
        return;
    const bool is_born = !state && builder->trace->threads.items[thread].is_new;
    change_state(builder, thread, (struct slice){.kind = SLICE_UNKNOWN, .lacks_start = !is_born});
    builder->threads.items[thread].earlier_call =
        is_born ? 0 : builder_open(builder, (struct slice){.kind = SLICE_VOID});
}

static void state_intervals_end(struct builder *builder, uint32_t thread)
{
    activities_cut_thread(builder, thread);
    signposts_leave(builder, thread);
    builder_close(builder, &builder->threads.items[thread].state);
    builder->trace->threads.items[thread].has_exited = true;
}

void state_intervals_lose(struct builder *builder, uint32_t thread)
{
    struct thread_now *now = &builder->threads.items[thread];
    struct slice *state = state_of(builder, thread);
    if (state && state->kind == SLICE_LOST) {
        state_intervals_end(builder, thread);
        state->end_ns = MAX(builder->resumed_ns, state->start_ns);
    } else if (state) {
        activities_cut_thread(builder, thread);
        state->lacks_end = true;
        *now = (struct thread_now){.state = now->state};
        change_state(builder, thread, (struct slice){.kind = SLICE_LOST});
    }
}

/*
 * An event shows that the thread has been in a state. If we took it to be in another, a record is
 * missing, as where a kernel hides the switches of some tasks; the time since the last is then
 * unknown.
 */
static struct slice *confirm(struct builder *builder, uint32_t thread, enum slice_kind kind,
                             uint32_t cpu)
{
    struct slice *state = state_of(builder, thread);
    if (!state || state->kind == SLICE_LOST)
        return NULL;
    if (state->kind == SLICE_UNKNOWN) {
        state->kind = kind;
        state->cpu = (uint16_t)cpu;
        state->detail = kind == SLICE_BLOCKED ? ENDINGS : 0;
    } else if (state->kind != kind || (kind == SLICE_RUNNING && state->cpu != cpu)) {
        struct slice *lock = builder_close(builder, &builder->threads.items[thread].lock);
        if (lock)
            lock->kind = SLICE_VOID;
        *state =
            (struct slice){.start_ns = state->start_ns, .thread = thread, .kind = SLICE_UNKNOWN};
        state =
            change_state(builder, thread,
                         (struct slice){.kind = kind, .cpu = (uint16_t)cpu, .lacks_start = true});
    }
    return state;
}

uint32_t builder_running_thread(struct builder *builder, const struct trace_record *record)
{
    const uint32_t thread = builder_thread(builder, record->thread);
    return confirm(builder, thread, SLICE_RUNNING, record->cpu) ? thread : 0;
}

void state_intervals_take_state(struct builder *builder, const struct trace_record *record)
{
    const uint32_t thread = builder_thread(builder, record->thread);
    const struct slice *state = state_of(builder, thread);
    const uint64_t given = record->values[0];
    if (state && given == STATE_GONE)
        state_intervals_end(builder, thread);
    else if (state && state->kind == SLICE_UNKNOWN && slice_kind_is_known_state(given))
        confirm(builder, thread, (enum slice_kind)given, record->cpu);
}

static void leave_cpu(struct builder *builder, const struct trace_record *record, uint32_t next)
{
    const uint32_t thread = builder_running_thread(builder, record);
    struct thread_now *now = &builder->threads.items[thread];
    const uint8_t ending = (uint8_t)MIN(record->values[1], (uint64_t)ENDING_EXITED);
    if (!thread)
        return;
    state_of(builder, thread)->detail = ending;
    state_of(builder, thread)->other = next;
    if (ending == ENDING_EXITED) {
        state_intervals_end(builder, thread);
    } else if (ending == ENDING_PREEMPTED) {
        change_state(builder, thread,
                     (struct slice){.kind = SLICE_RUNNABLE,
                                    .detail = RELEASE_PREEMPTION,
                                    .other = next,
                                    .cpu = (uint16_t)record->cpu});
    } else {
        change_state(builder, thread,
                     (struct slice){.kind = SLICE_BLOCKED,
                                    .detail = ending,
                                    .value = now->call,
                                    .stack = now->stacks[AT_BLOCKING],
                                    .cpu = (uint16_t)record->cpu});
        locks_block(builder, thread);
    }
    now->stacks[AT_BLOCKING] = 0;
}

/* It was woken on its way into the sleep, and so has been runnable ever since. */
static void take_early_wake(struct builder *builder, uint32_t thread)
{
    const struct thread_now *now = &builder->threads.items[thread];
    struct slice *state = state_of(builder, thread);
    *state = (struct slice){.start_ns = state->start_ns,
                            .thread = thread,
                            .kind = SLICE_RUNNABLE,
                            .detail = now->early_waker ? RELEASE_THREAD : RELEASE_INTERRUPT,
                            .other = now->early_waker,
                            .label = now->early_label};
    struct slice *lock = builder_slice(builder, now->lock);
    locks_release(builder, thread, now->early_waker);
    if (lock && !now->lock)
        lock->end_ns = MAX(lock->start_ns, state->start_ns);
}

static void come_to_cpu(struct builder *builder, uint32_t thread, uint32_t cpu, uint32_t previous)
{
    struct thread_now *now = &builder->threads.items[thread];
    const struct slice *state = state_of(builder, thread);
    if (state && state->kind == SLICE_BLOCKED && now->has_early_wake)
        take_early_wake(builder, thread);
    now->has_early_wake = false;
    if (state && state->kind == SLICE_BLOCKED)
        locks_release(builder, thread, 0);
    else if (!confirm(builder, thread, SLICE_RUNNABLE, cpu))
        return;
    state_of(builder, thread)->cpu = (uint16_t)cpu;
    change_state(builder, thread,
                 (struct slice){.kind = SLICE_RUNNING, .cpu = (uint16_t)cpu, .label = previous});
}

void state_intervals_take_switch(struct builder *builder, const struct trace_record *record)
{
    const uint32_t next = builder_thread(builder, record->values[0]);
    struct cpu_now *cpu = &builder->cpus.items[record->cpu];
    while (cpu->depth)
        builder_cut(builder, &cpu->interrupts[--cpu->depth]);
    leave_cpu(builder, record, next);
    come_to_cpu(builder, next, record->cpu, builder_thread(builder, record->thread));
}

static uint32_t interrupt_label(const struct builder *builder, uint32_t cpu_number)
{
    const struct cpu_now *cpu = &builder->cpus.items[cpu_number];
    return cpu->depth ? builder_slice(builder, cpu->interrupts[cpu->depth - 1])->label : 0;
}

static void make_runnable(struct builder *builder, uint32_t thread, struct slice runnable)
{
    struct trace_index_thread *about = &builder->trace->threads.items[thread];
    struct slice *state = state_of(builder, thread);
    if (state->kind == SLICE_UNKNOWN && !state->lacks_start) {
        about->parent = runnable.other;
        state->kind = SLICE_VOID;
    } else if ((state = confirm(builder, thread, SLICE_BLOCKED, runnable.cpu))) {
        state->is_woken = true;
        state->other = runnable.other;
        state->label = runnable.label;
        locks_release(builder, thread, runnable.other);
    }
    builder->threads.items[thread].has_early_wake = false;
    change_state(builder, thread, runnable);
}

void state_intervals_take_wake(struct builder *builder, const struct trace_record *record)
{
    const bool is_by_thread = record->values[1] == BY_THREAD && record->thread;
    const uint32_t woken = builder_thread(builder, record->values[0]);
    const uint32_t waker = is_by_thread ? builder_thread(builder, record->thread) : 0;
    const uint32_t label = is_by_thread ? 0 : interrupt_label(builder, record->cpu);
    const bool is_by_traced = is_by_thread && builder_running_thread(builder, record);
    const struct slice *state = state_of(builder, woken);
    struct thread_now *now = &builder->threads.items[woken];
    if (state && (state->kind == SLICE_BLOCKED || state->kind == SLICE_UNKNOWN)) {
        make_runnable(builder, woken,
                      (struct slice){.kind = SLICE_RUNNABLE,
                                     .other = waker,
                                     .label = label,
                                     .detail = waker ? RELEASE_THREAD : RELEASE_INTERRUPT,
                                     .cpu = (uint16_t)record->cpu});
        return;
    }
    now->has_early_wake = true;
    now->early_waker = waker;
    now->early_label = label;
    if (is_by_traced)
        builder_open(builder, (struct slice){.kind = SLICE_WAKE,
                                             .thread = waker,
                                             .other = woken,
                                             .cpu = (uint16_t)record->cpu});
}
