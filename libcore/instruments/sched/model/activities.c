/* Pairs the starts and ends of calls, faults, interrupts and disk requests. */

#include <assert.h>

#include "libcore/instruments/sched/model/builder.h"

uint32_t activities_open(struct builder *builder, const struct trace_record *record,
                         uint32_t thread, struct slice activity)
{
    activity.thread = thread;
    activity.cpu = (uint16_t)record->cpu;
    activity.record = builder->position;
    return builder_open(builder, activity);
}

static uint32_t take_stack(struct thread_now *now, enum stack_site site)
{
    const uint32_t stack = now->stacks[site];
    now->stacks[site] = 0;
    return stack;
}

/* A call's label comes as "name(argument,...)", and is split when it is first used. */
static uint32_t call_label(struct builder *builder, uint64_t number)
{
    const uint32_t index = builder_label(builder, number);
    struct label *label = &builder->trace->labels.items[index];
    if (index && !label->arguments) {
        AUTO_FREE char *copy = alloc_text(label->name);
        char *rest = copy;
        struct intern_pool *texts = &builder->trace->stacks.texts;
        label->name = intern_text(texts, strsep(&rest, "("));
        label->arguments = intern_text(texts, strsep(&rest, ")") ?: "");
        label->is_futex = !strcmp(label->name, "futex") || !strcmp(label->name, "futex_time64");
        label->is_futex_wait = !strcmp(label->name, "futex_wait");
    }
    return index;
}

void activities_take_enter(struct builder *builder, const struct trace_record *record)
{
    const uint32_t thread = builder_running_thread(builder, record);
    struct thread_now *now = &builder->threads.items[thread];
    if (!thread)
        return;
    builder_cut(builder, &now->call);
    now->earlier_call = 0;
    now->call = activities_open(builder, record, thread,
                                (struct slice){.kind = SLICE_CALL,
                                               .stack = take_stack(now, AT_CALL),
                                               .label = call_label(builder, record->values[0])});
    locks_enter(builder, thread, record);
}

static void resume_call(struct builder *builder, uint32_t thread, uint64_t label, uint32_t position)
{
    struct thread_now *now = &builder->threads.items[thread];
    struct slice *call = builder_slice(builder, now->earlier_call);
    assert(call->kind == SLICE_VOID);
    *call = (struct slice){.start_ns = call->start_ns,
                           .end_ns = call->start_ns,
                           .thread = thread,
                           .label = call_label(builder, label),
                           .record = position,
                           .kind = SLICE_CALL,
                           .lacks_start = true};
    now->call = now->earlier_call;
    now->earlier_call = 0;
}

void activities_take_in_call(struct builder *builder, const struct trace_record *record)
{
    const uint32_t thread = builder_thread(builder, record->thread);
    const struct thread_now *now = &builder->threads.items[thread];
    struct slice *state = builder_slice(builder, now->state);
    if (!state || !now->earlier_call)
        return;
    resume_call(builder, thread, record->values[0], builder->position);
    if (state->kind == SLICE_BLOCKED) {
        state->value = now->call;
        locks_block(builder, thread);
    }
}

/* A new thread's first exit is from its parent's clone. A call that seccomp denies has no entry. */
void activities_take_exit(struct builder *builder, const struct trace_record *record)
{
    const uint32_t thread = builder_running_thread(builder, record);
    struct thread_now *now = &builder->threads.items[thread];
    if (thread && now->earlier_call)
        resume_call(builder, thread, record->values[0], 0);
    else if (thread && !now->call && now->has_returned)
        now->call =
            builder_open(builder, (struct slice){.kind = SLICE_CALL,
                                                 .thread = thread,
                                                 .cpu = (uint16_t)record->cpu,
                                                 .label = call_label(builder, record->values[0])});
    now->has_returned = true;
    struct slice *call = builder_close(builder, &now->call);
    if (!call)
        return;
    call->value = (uint64_t)trace_record_sign_of(record->values[1]);
    locks_return(builder, thread, call);
}

void activities_take_fault(struct builder *builder, const struct trace_record *record)
{
    const uint32_t thread = builder_running_thread(builder, record);
    struct thread_now *now = &builder->threads.items[thread];
    if (thread)
        now->fault = activities_open(
            builder, record, thread,
            (struct slice){.kind = SLICE_FAULT,
                           .value = record->values[2],
                           .detail = record->values[0] < FAULT_KINDS ? record->values[0] : 0,
                           .label = builder_label(builder, record->values[1]),
                           .stack = take_stack(now, AT_FAULT)});
}

/* Only a page-in has a length: nothing tells when other faults end. */
void activities_take_page_in(struct builder *builder, const struct trace_record *record)
{
    const uint32_t thread = builder_thread(builder, record->thread);
    struct slice *fault = builder_close(builder, &builder->threads.items[thread].fault);
    if (fault)
        fault->detail = FAULT_PAGE_IN;
}

void activities_take_interrupt(struct builder *builder, const struct trace_record *record)
{
    const uint32_t thread = builder_running_thread(builder, record);
    struct cpu_now *cpu = &builder->cpus.items[record->cpu];
    if (cpu->depth == MAX_NESTED_INTERRUPTS)
        builder_cut(builder, &cpu->interrupts[--cpu->depth]);
    cpu->interrupts[cpu->depth++] =
        activities_open(builder, record, thread,
                        (struct slice){.kind = SLICE_INTERRUPT,
                                       .detail = record->values[1] != 0,
                                       .label = builder_label(builder, record->values[0])});
}

void activities_take_interrupt_end(struct builder *builder, const struct trace_record *record)
{
    struct cpu_now *cpu = &builder->cpus.items[record->cpu];
    const struct slice *inner =
        cpu->depth ? builder_close(builder, &cpu->interrupts[--cpu->depth]) : NULL;
    if (inner && cpu->depth)
        builder_slice(builder, cpu->interrupts[cpu->depth - 1])->value +=
            (uint64_t)slice_length_ns(inner);
}

void activities_take_disk(struct builder *builder, const struct trace_record *record)
{
    const uint32_t thread = builder_running_thread(builder, record);
    map_put(&builder->disks, record->values[0])->number = activities_open(
        builder, record, thread,
        (struct slice){.kind = SLICE_DISK,
                       .value = (uint32_t)record->values[4],
                       .detail = (uint8_t)MIN(record->values[2], (uint64_t)WORK_OTHER),
                       .label = builder_label(builder, record->values[1])});
}

void activities_take_disk_end(struct builder *builder, const struct trace_record *record)
{
    const union map_value *open = map_find(&builder->disks, record->values[0]);
    struct slice *request = builder_close(builder, &(uint32_t){open ? open->number : 0});
    if (request)
        request->other = record->values[1] & 0xfff;
    map_remove(&builder->disks, record->values[0]);
}

void activities_take_stack(struct builder *builder, const struct trace_record *record)
{
    const index_list *stacks = &builder->trace->sample_stacks;
    const uint32_t stack =
        builder->next_sample < stacks->count ? stacks->items[builder->next_sample++] : 0;
    if (record->values[0] < STACK_SITES)
        builder->threads.items[builder_thread(builder, record->thread)].stacks[record->values[0]] =
            stack;
}

void activities_cut_thread(struct builder *builder, uint32_t thread)
{
    struct thread_now *now = &builder->threads.items[thread];
    builder_cut(builder, &now->call);
    builder_cut(builder, &now->lock);
    now->fault = now->earlier_call = 0;
}

void activities_cut_rest(struct builder *builder)
{
    vec_each (cpu, &builder->cpus)
        while (cpu->depth)
            builder_cut(builder, &cpu->interrupts[--cpu->depth]);
    map_each (slot, &builder->disks)
        builder_cut(builder, &(uint32_t){slot->value.number});
    map_free(&builder->disks);
    signposts_cut(builder);
}
