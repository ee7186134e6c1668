#include "libcore/model/profile.h"

#include "libcore/base/text.h"

void profile_free(struct profile *profile)
{
    vec_free(&profile->threads);
    vec_free(&profile->entries);
    vec_free(&profile->modules);
    intern_free(&profile->stacks);
    intern_free(&profile->texts);
    map_free(&profile->thread_index);
    map_free(&profile->entry_index);
    vec_free(&profile->contentions);
    map_free(&profile->contention_index);
}

static uint32_t thread_index(struct profile *profile, pid_t tid)
{
    union map_value *slot = map_put(&profile->thread_index, (uint64_t)tid);
    if (slot->number == 0) {
        vec_push(&profile->threads, (struct profile_thread){.tid = tid});
        slot->number = profile->threads.count;
    }
    return (uint32_t)slot->number - 1;
}

static void count_doubts(struct profile *profile, const struct sample *sample)
{
    bool guessed = false;
    for (const struct frame *frame = sample->frames; frame < sample->frames + sample->depth;
         frame++) {
        guessed |= frame->guessed;
        if (frame->module == MODULE_REMARK)
            profile->remark_weights[frame->offset] += sample->weight;
    }
    profile->guessed_weight += guessed ? sample->weight : 0;
}

const struct profile_thread *profile_find_thread(const struct profile *profile, pid_t tid)
{
    const union map_value *slot = map_find(&profile->thread_index, (uint64_t)tid);
    return slot ? &profile->threads.items[slot->number - 1] : NULL;
}

static void add_contention(struct profile *profile, pid_t tid, const struct sample *sample)
{
    enum { MAX_CONTENTIONS = 1 << 16 };
    const uint64_t key = hash_mix(sample->lock.address, (uint64_t)sample->lock.owner);
    if (!sample->lock.address || (profile->contentions.count == MAX_CONTENTIONS &&
                                  !map_find(&profile->contention_index, key)))
        return;
    union map_value *slot = map_put(&profile->contention_index, key);
    if (slot->number == 0) {
        vec_push(&profile->contentions, (struct contention){sample->lock, tid});
        slot->number = profile->contentions.count;
    }
    struct contention *contention = &profile->contentions.items[slot->number - 1];
    contention->weight += sample->weight;
    contention->has_more |= contention->first_waiter != tid;
}

static void add_sample(struct profile *profile, pid_t tid, const struct sample *sample)
{
    const uint32_t thread = thread_index(profile, tid);
    const uint32_t stack =
        intern(&profile->stacks, sample->frames, sample->depth * sizeof *sample->frames);
    union map_value *slot = map_put(&profile->entry_index, (uint64_t)thread << 32 | stack);
    if (slot->number == 0) {
        vec_push(&profile->entries, (struct profile_entry){.thread = thread, .stack = stack});
        slot->number = profile->entries.count;
    }
    profile->entries.items[slot->number - 1].weight += sample->weight;
    profile->entries.items[slot->number - 1].running_weight += sample->running ? sample->weight : 0;
    profile->threads.items[thread].weight += sample->weight;
    profile->threads.items[thread].running_weight += sample->running ? sample->weight : 0;
    profile->weight += sample->weight;
    count_doubts(profile, sample);
    add_contention(profile, tid, sample);
}

static void name_thread(struct profile *profile, const struct event *event)
{
    const uint32_t thread = thread_index(profile, event->tid);
    profile->threads.items[thread].pid = event->pid;
    text_copy(profile->threads.items[thread].name, TASK_NAME_SIZE, event->text);
}

static void add_module(struct profile *profile, struct module module)
{
    module.path = intern_text(&profile->texts, module.path);
    module.fd = module.debug_fd = -1;
    vec_push(&profile->modules, module);
}

void profile_take(struct profile *profile, const struct event *event)
{
    switch (event->kind) {
    case EVENT_READY:
        profile->started_ns = event->time_ns;
        break;
    case EVENT_MODULE:
        add_module(profile, *event->module);
        break;
    case EVENT_PORTRAIT:
        profile->portrait = *event->portrait;
        break;
    case EVENT_THREAD:
        name_thread(profile, event);
        break;
    case EVENT_SAMPLE:
        add_sample(profile, event->tid, &event->sample);
        break;
    case EVENT_TICKS:
        profile->ticks += event->count;
        profile->elapsed_ns = MAX(event->time_ns - profile->started_ns, 0);
        break;
    case EVENT_LOST:
        profile->lost += event->count;
        break;
    default:
        break;
    }
}

const struct frame *profile_frames(const struct profile *profile, const struct profile_entry *entry,
                                   size_t *depth)
{
    const struct interned *stack = &profile->stacks.entries.items[entry->stack];
    *depth = stack->size / sizeof(struct frame);
    return stack->bytes;
}
