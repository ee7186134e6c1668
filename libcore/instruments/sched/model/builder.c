/* Reads a chronicle's moments. They may come from a damaged file, so none is taken on trust. */

#include "libcore/instruments/sched/model/builder.h"

#include "libcore/instruments/sched/model/lane.h"

#define MAX_LENGTH_NS (INT64_C(1) << 55)

uint32_t builder_open(struct builder *builder, struct incident incident)
{
    struct chronicle *chronicle = builder->chronicle;
    incident.start_ns = incident.end_ns = builder->now_ns;
    vec_push(&chronicle->incidents, incident);
    return (uint32_t)chronicle->incidents.count;
}

struct incident *builder_close(const struct builder *builder, uint32_t *number)
{
    struct incident *incident = builder_incident(builder, *number);
    if (incident)
        incident->end_ns = builder->now_ns;
    *number = 0;
    return incident;
}

void builder_cut(const struct builder *builder, uint32_t *number)
{
    struct incident *incident = builder_close(builder, number);
    if (incident)
        incident->lacks_end = true;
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

static void take_label(struct builder *builder, const struct moment *moment)
{
    struct chronicle *chronicle = builder->chronicle;
    uint64_t *number = &map_put(&builder->label_numbers, moment->values[0])->number;
    if (*number)
        return;
    *number = chronicle->labels.count;
    vec_push(&chronicle->labels,
             (struct label){intern_text(&chronicle->stacks.texts, moment->text)});
}

static void take_thread(struct builder *builder, const struct moment *moment)
{
    struct chronicle *chronicle = builder->chronicle;
    uint64_t *known = &map_put(&builder->thread_numbers, moment->thread)->number;
    if (!*known) {
        *known = chronicle->threads.count;
        vec_push(&chronicle->threads, (struct chronicle_thread){0});
        vec_push(&builder->threads, (struct thread_now){0});
    }
    const uint32_t number = (uint32_t)*known;
    struct chronicle_thread *thread = &chronicle->threads.items[number];
    thread->name = intern_text(&chronicle->stacks.texts, moment->text);
    thread->pid = (pid_t)(moment->values[1] & INT32_MAX);
    thread->tid = (pid_t)(moment->values[2] & INT32_MAX);
    if (thread->is_traced && thread->space != moment->values[3])
        intervals_leave(builder, number);
    thread->space = moment->values[3];
    uint64_t *leader = &map_put(&builder->leaders, (uint64_t)thread->pid)->number;
    if (!*leader || !thread->pid || thread->pid == thread->tid)
        *leader = number;
    thread->leader = (uint32_t)*leader;
    if (moment->values[0] == ROLE_OUTSIDER || thread->has_exited)
        return;
    if (!thread->is_traced) {
        thread->is_traced = true;
        thread->is_newborn = moment->values[0] == ROLE_NEWBORN;
        thread->lane = alloc_zeroed(1, sizeof *thread->lane);
        vec_push(&builder->living, number);
    }
    stretches_begin(builder, number);
}

static void take_code_name(struct builder *builder, const struct moment *moment)
{
    if (!chronicle_code_name(builder->chronicle, moment->values[0]))
        chronicle_name_code(builder->chronicle, moment->values[0], moment->text);
}

static void take_begin(struct builder *builder, const struct moment *moment)
{
    builder->chronicle->topics = moment->values[0] & ALL_TOPICS;
    builder->chronicle->is_whole_system = moment->values[1];
    if (builder_close(builder, &builder->gap))
        builder->resumed_ns = builder->now_ns;
    builder->has_begun = true;
}

/* One that was not announced after the gap before has ended in that. */
static void take_gap(struct builder *builder, UNUSED const struct moment *moment)
{
    size_t kept = 0;
    builder->has_begun = false;
    builder->gap = builder_open(builder, (struct incident){.kind = INCIDENT_GAP});
    vec_push(&builder->chronicle->gaps, builder->gap - 1);
    marks_cut_rest(builder);
    vec_each (thread, &builder->living) {
        stretches_lose(builder, *thread);
        if (builder->threads.items[*thread].stretch)
            builder->living.items[kept++] = *thread;
    }
    builder->living.count = kept;
}

static void take_dropped(struct builder *builder, const struct moment *moment)
{
    builder->chronicle->dropped += moment->values[0];
}

static void take_trigger(struct builder *builder, const struct moment *moment)
{
    const int64_t elapsed_ns = (int64_t)MIN(moment->values[0], (uint64_t)MAX_LENGTH_NS);
    builder->chronicle->trigger =
        (struct incident){builder->now_ns - elapsed_ns, builder->now_ns,
                          .thread = builder_thread(builder, moment->thread),
                          .kind = moment->values[1] ? INCIDENT_CALL : INCIDENT_RUNNABLE};
}

static void take(struct builder *builder, const struct moment *moment)
{
    static void (*const takers[])(struct builder *, const struct moment *) = {
        [MOMENT_BEGIN] = take_begin,
        [MOMENT_GAP] = take_gap,
        [MOMENT_DROPPED] = take_dropped,
        [MOMENT_STATE] = stretches_take_state,
        [MOMENT_IN_CALL] = marks_take_in_call,
        [MOMENT_SWITCH] = stretches_take_switch,
        [MOMENT_WAKE] = stretches_take_wake,
        [MOMENT_ENTER] = marks_take_enter,
        [MOMENT_EXIT] = marks_take_exit,
        [MOMENT_FAULT] = marks_take_fault,
        [MOMENT_PAGE_IN] = marks_take_page_in,
        [MOMENT_INTERRUPT] = marks_take_interrupt,
        [MOMENT_INTERRUPT_END] = marks_take_interrupt_end,
        [MOMENT_DISK] = marks_take_disk,
        [MOMENT_DISK_END] = marks_take_disk_end,
        [MOMENT_LOCK] = locks_take,
        [MOMENT_LOCK_END] = locks_take_end,
        [MOMENT_SIGNPOST] = intervals_take,
        [MOMENT_STACK] = marks_take_stack,
        [MOMENT_TRIGGER] = take_trigger,
        [MOMENT_LABEL] = take_label,
        [MOMENT_THREAD] = take_thread,
        [MOMENT_CODE_NAME] = take_code_name,
    };
    struct chronicle *chronicle = builder->chronicle;
    if (moment->kind == MOMENT_BEGIN && !chronicle->started_ns)
        chronicle->started_ns = MAX(moment->time_ns, 1);
    if (chronicle->started_ns && moment->time_ns > chronicle->started_ns)
        builder->now_ns =
            CLAMP(moment->time_ns - chronicle->started_ns, builder->now_ns, MAX_LENGTH_NS);
    const bool stands_alone = moment->kind == MOMENT_BEGIN || moment->kind == MOMENT_DROPPED ||
                              moment->kind == MOMENT_STACK || moment->kind == MOMENT_CODE_NAME;
    while (builder->cpus.count <= moment->cpu) {
        vec_push(&builder->cpus, (struct cpu_now){0});
        vec_push(&chronicle->cpus, (struct lane){0});
    }
    if (moment->kind < COUNT_OF(takers) && takers[moment->kind] &&
        (builder->has_begun || stands_alone))
        takers[moment->kind](builder, moment);
}

static void read_blocks(struct builder *builder)
{
    struct chronicle *chronicle = builder->chronicle;
    const char *start = buffer_text(&chronicle->bytes);
    struct bytes bytes = {start};
    struct moment moment;
    vec_each (block, &chronicle->blocks) {
        int64_t latest_ns = block->time_ns;
        bytes.end = start + block->end;
        for (;;) {
            builder->position = (uint32_t)(bytes.next - start) + 1;
            if (!moment_take(&bytes, &latest_ns, &moment))
                break;
            if (chronicle->incidents.count < 2 * (size_t)MAX_CHRONICLE_MOMENTS)
                take(builder, &moment);
        }
        if (bytes.damaged) {
            chronicle->fault = "holds events that make no sense";
            return;
        }
    }
}

/* A place that was kept may have become anything, so only now can the lanes be filled. */
static void fill_lanes(struct chronicle *chronicle)
{
    for (uint32_t i = 0; i < chronicle->incidents.count; i++) {
        const struct incident *incident = &chronicle->incidents.items[i];
        struct lane *own = chronicle->threads.items[incident->thread].lane;
        struct lane *cpu = incident->lacks_start && incident->kind != INCIDENT_RUNNING
                               ? NULL
                               : &chronicle->cpus.items[incident->cpu];
        const unsigned mark = incident->kind - (unsigned)FIRST_MARK;
        if (own && incident_is_stretch(incident))
            vec_push(&own->stretches, i);
        if (cpu && incident->kind == INCIDENT_RUNNING &&
            (!cpu->stretches.count ||
             lane_item(chronicle, &cpu->stretches, cpu->stretches.count - 1)->end_ns <=
                 incident->start_ns))
            vec_push(&cpu->stretches, i);
        if (own && mark < MARK_KINDS)
            vec_push(&own->marks[mark], i);
        if (cpu && mark < MARK_KINDS)
            vec_push(&cpu->marks[mark], i);
    }
    vec_each (thread, &chronicle->threads)
        if (thread->lane)
            lane_index(thread->lane, chronicle);
    vec_each (lane, &chronicle->cpus)
        lane_index(lane, chronicle);
}

void chronicle_build(struct chronicle *chronicle)
{
    struct builder builder = {chronicle};
    vec_push(&builder.threads, (struct thread_now){0});
    vec_reserve(&chronicle->incidents, chronicle->moment_count);
    read_blocks(&builder);
    chronicle->length_ns = builder.now_ns;
    marks_cut_rest(&builder);
    vec_each (thread, &builder.living) {
        marks_cut_thread(&builder, *thread);
        if (builder.threads.items[*thread].stretch && !builder.gap &&
            builder_incident(&builder, builder.threads.items[*thread].stretch)->kind ==
                INCIDENT_LOST)
            stretches_lose(&builder, *thread);
        builder_cut(&builder, &builder.threads.items[*thread].stretch);
    }
    builder_close(&builder, &builder.gap);
    map_free(&builder.departures);
    locks_settle(&builder);
    fill_lanes(chronicle);
    vec_free(&builder.threads);
    vec_free(&builder.cpus);
    vec_free(&builder.living);
    map_free(&builder.thread_numbers);
    map_free(&builder.label_numbers);
    map_free(&builder.leaders);
}
