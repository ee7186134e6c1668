/* Cuts each thread's life into stretches of running, being runnable and being blocked. */

#include "libcore/instruments/sched/model/builder.h"

static struct incident *stretch_of(const struct builder *builder, uint32_t thread)
{
    return builder_incident(builder, builder->threads.items[thread].stretch);
}

static struct incident *turn_to(struct builder *builder, uint32_t thread, struct incident next)
{
    uint32_t *stretch = &builder->threads.items[thread].stretch;
    builder_close(builder, stretch);
    next.thread = thread;
    *stretch = builder_open(builder, next);
    return builder_incident(builder, *stretch);
}

/* Its state stays unknown until its first event shows what it has been. */
void stretches_begin(struct builder *builder, uint32_t thread)
{
    const struct incident *stretch = stretch_of(builder, thread);
    if (stretch && stretch->kind != INCIDENT_LOST)
        return;
    const bool is_born = !stretch && builder->chronicle->threads.items[thread].is_newborn;
    turn_to(builder, thread, (struct incident){.kind = INCIDENT_UNKNOWN, .lacks_start = !is_born});
    builder->threads.items[thread].earlier_call =
        is_born ? 0 : builder_open(builder, (struct incident){.kind = INCIDENT_VOID});
}

static void stretches_end(struct builder *builder, uint32_t thread)
{
    marks_cut_thread(builder, thread);
    intervals_leave(builder, thread);
    builder_close(builder, &builder->threads.items[thread].stretch);
    builder->chronicle->threads.items[thread].has_exited = true;
}

void stretches_lose(struct builder *builder, uint32_t thread)
{
    struct thread_now *now = &builder->threads.items[thread];
    struct incident *stretch = stretch_of(builder, thread);
    if (stretch && stretch->kind == INCIDENT_LOST) {
        stretches_end(builder, thread);
        stretch->end_ns = MAX(builder->resumed_ns, stretch->start_ns);
    } else if (stretch) {
        marks_cut_thread(builder, thread);
        stretch->lacks_end = true;
        *now = (struct thread_now){now->stretch};
        turn_to(builder, thread, (struct incident){.kind = INCIDENT_LOST});
    }
}

/*
 * An event shows that the thread has been in a state. If we took it to be in another, a record is
 * missing, as where a kernel hides the switches of some tasks; the time since the last is then
 * unknown.
 */
static struct incident *confirm(struct builder *builder, uint32_t thread, enum incident_kind kind,
                                uint32_t cpu)
{
    struct incident *stretch = stretch_of(builder, thread);
    if (!stretch || stretch->kind == INCIDENT_LOST)
        return NULL;
    if (stretch->kind == INCIDENT_UNKNOWN) {
        stretch->kind = kind;
        stretch->cpu = (uint16_t)cpu;
        stretch->detail = kind == INCIDENT_BLOCKED ? ENDINGS : 0;
    } else if (stretch->kind != kind || (kind == INCIDENT_RUNNING && stretch->cpu != cpu)) {
        struct incident *lock = builder_close(builder, &builder->threads.items[thread].lock);
        if (lock)
            lock->kind = INCIDENT_VOID;
        *stretch = (struct incident){stretch->start_ns, .thread = thread, .kind = INCIDENT_UNKNOWN};
        stretch =
            turn_to(builder, thread,
                    (struct incident){.kind = kind, .cpu = (uint16_t)cpu, .lacks_start = true});
    }
    return stretch;
}

uint32_t stretches_witness(struct builder *builder, const struct moment *moment)
{
    const uint32_t thread = builder_thread(builder, moment->thread);
    return confirm(builder, thread, INCIDENT_RUNNING, moment->cpu) ? thread : 0;
}

void stretches_take_state(struct builder *builder, const struct moment *moment)
{
    const uint32_t thread = builder_thread(builder, moment->thread);
    const struct incident *stretch = stretch_of(builder, thread);
    const uint64_t state = moment->values[0];
    if (stretch && state == STATE_GONE)
        stretches_end(builder, thread);
    else if (stretch && stretch->kind == INCIDENT_UNKNOWN && state && state <= STATE_BLOCKED)
        confirm(builder, thread, (enum incident_kind)state, moment->cpu);
}

static void leave_cpu(struct builder *builder, const struct moment *moment, uint32_t next)
{
    const uint32_t thread = stretches_witness(builder, moment);
    struct thread_now *now = &builder->threads.items[thread];
    const uint8_t ending = (uint8_t)MIN(moment->values[1], (uint64_t)ENDING_EXITED);
    if (!thread)
        return;
    stretch_of(builder, thread)->detail = ending;
    stretch_of(builder, thread)->other = next;
    if (ending == ENDING_EXITED) {
        stretches_end(builder, thread);
    } else if (ending == ENDING_PREEMPTED) {
        turn_to(builder, thread,
                (struct incident){.kind = INCIDENT_RUNNABLE,
                                  .detail = RELEASE_PREEMPTION,
                                  .other = next,
                                  .cpu = (uint16_t)moment->cpu});
    } else {
        turn_to(builder, thread,
                (struct incident){.kind = INCIDENT_BLOCKED,
                                  .detail = ending,
                                  .value = now->call,
                                  .stack = now->stacks[AT_BLOCKING],
                                  .cpu = (uint16_t)moment->cpu});
        locks_block(builder, thread);
    }
    now->stacks[AT_BLOCKING] = 0;
}

/* It was woken on its way into the sleep, and so has been runnable ever since. */
static void take_early_wake(struct builder *builder, uint32_t thread)
{
    const struct thread_now *now = &builder->threads.items[thread];
    struct incident *stretch = stretch_of(builder, thread);
    *stretch = (struct incident){
        stretch->start_ns,         .thread = thread,
        .kind = INCIDENT_RUNNABLE, .detail = now->early_waker ? RELEASE_THREAD : RELEASE_INTERRUPT,
        .other = now->early_waker, .label = now->early_label};
    struct incident *lock = builder_incident(builder, now->lock);
    locks_release(builder, thread, now->early_waker);
    if (lock && !now->lock)
        lock->end_ns = MAX(lock->start_ns, stretch->start_ns);
}

static void come_to_cpu(struct builder *builder, uint32_t thread, uint32_t cpu, uint32_t previous)
{
    struct thread_now *now = &builder->threads.items[thread];
    const struct incident *stretch = stretch_of(builder, thread);
    if (stretch && stretch->kind == INCIDENT_BLOCKED && now->has_early_wake)
        take_early_wake(builder, thread);
    now->has_early_wake = false;
    if (stretch && stretch->kind == INCIDENT_BLOCKED)
        locks_release(builder, thread, 0);
    else if (!confirm(builder, thread, INCIDENT_RUNNABLE, cpu))
        return;
    stretch_of(builder, thread)->cpu = (uint16_t)cpu;
    turn_to(builder, thread,
            (struct incident){.kind = INCIDENT_RUNNING, .cpu = (uint16_t)cpu, .label = previous});
}

void stretches_take_switch(struct builder *builder, const struct moment *moment)
{
    const uint32_t next = builder_thread(builder, moment->values[0]);
    struct cpu_now *cpu = &builder->cpus.items[moment->cpu];
    while (cpu->depth)
        builder_cut(builder, &cpu->interrupts[--cpu->depth]);
    leave_cpu(builder, moment, next);
    come_to_cpu(builder, next, moment->cpu, builder_thread(builder, moment->thread));
}

static uint32_t interrupt_label(const struct builder *builder, uint32_t cpu_number)
{
    const struct cpu_now *cpu = &builder->cpus.items[cpu_number];
    return cpu->depth ? builder_incident(builder, cpu->interrupts[cpu->depth - 1])->label : 0;
}

static void make_runnable(struct builder *builder, uint32_t thread, struct incident runnable)
{
    struct chronicle_thread *about = &builder->chronicle->threads.items[thread];
    struct incident *stretch = stretch_of(builder, thread);
    if (stretch->kind == INCIDENT_UNKNOWN && !stretch->lacks_start) {
        about->parent = runnable.other;
        stretch->kind = INCIDENT_VOID;
    } else if ((stretch = confirm(builder, thread, INCIDENT_BLOCKED, runnable.cpu))) {
        stretch->is_woken = true;
        stretch->other = runnable.other;
        stretch->label = runnable.label;
        locks_release(builder, thread, runnable.other);
    }
    builder->threads.items[thread].has_early_wake = false;
    turn_to(builder, thread, runnable);
}

void stretches_take_wake(struct builder *builder, const struct moment *moment)
{
    const bool is_by_thread = moment->values[1] == BY_THREAD && moment->thread;
    const uint32_t woken = builder_thread(builder, moment->values[0]);
    const uint32_t waker = is_by_thread ? builder_thread(builder, moment->thread) : 0;
    const uint32_t label = is_by_thread ? 0 : interrupt_label(builder, moment->cpu);
    const bool is_by_traced = is_by_thread && stretches_witness(builder, moment);
    const struct incident *stretch = stretch_of(builder, woken);
    struct thread_now *now = &builder->threads.items[woken];
    if (stretch && (stretch->kind == INCIDENT_BLOCKED || stretch->kind == INCIDENT_UNKNOWN)) {
        make_runnable(builder, woken,
                      (struct incident){.kind = INCIDENT_RUNNABLE,
                                        .other = waker,
                                        .label = label,
                                        .detail = waker ? RELEASE_THREAD : RELEASE_INTERRUPT,
                                        .cpu = (uint16_t)moment->cpu});
        return;
    }
    now->has_early_wake = true;
    now->early_waker = waker;
    now->early_label = label;
    if (is_by_traced)
        builder_open(builder, (struct incident){.kind = INCIDENT_WAKE,
                                                .thread = waker,
                                                .other = woken,
                                                .cpu = (uint16_t)moment->cpu});
}
