#include "libcore/profile/profile.h"

#include "libcore/base/text.h"
#include "libcore/base/vec_index.h"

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

static struct profile_thread *thread_of(struct profile *profile, pid_t tid)
{
    return vec_find_or_add(&profile->threads, &profile->thread_index, (uint64_t)tid,
                           (struct profile_thread){.tid = tid});
}

static void add_to_totals(struct profile *profile, const struct profile_entry *part)
{
    struct profile_thread *thread = &profile->threads.items[part->thread];
    const uint64_t samples = part->count ?: part->weight;
    const struct stack stack = profile_stack(profile, part);
    bool guessed = false;
    for (const struct frame *frame = stack.frames; frame < stack.frames + stack.depth; frame++) {
        guessed |= frame->guessed;
        /* A cut among an interpreter's own frames takes nothing from the program's. */
        if (frame->module == MODULE_PSEUDO &&
            !(frame->is_interpreter && frame->offset == PSEUDO_CUT))
            profile->pseudo_frame_weights[frame->offset] += samples;
    }
    profile->guessed_weight += guessed ? samples : 0;
    profile->samples += samples;
    profile->weight += part->weight;
    thread->weight += part->weight;
    thread->running_weight += part->running_weight;
}

void profile_add_entry(struct profile *profile, const struct profile_entry *entry)
{
    add_to_totals(profile, vec_push(&profile->entries, *entry));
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
    profile->has_runtime_lock |= sample->lock.is_of_runtime;
    profile->has_task_lock |= sample->lock.is_of_runtime && sample->task_count;
    if (!sample->lock.address || (profile->contentions.count == MAX_CONTENTIONS &&
                                  !map_find(&profile->contention_index, key)))
        return;
    struct contention *contention =
        vec_find_or_add(&profile->contentions, &profile->contention_index, key,
                        (struct contention){.lock = sample->lock, .first_waiter = tid});
    contention->weight += sample->weight;
    contention->has_more |= contention->first_waiter != tid;
}

static void add_sample(struct profile *profile, pid_t tid, const struct sample *sample)
{
    struct profile_thread *thread = thread_of(profile, tid);
    const uint32_t index = (uint32_t)(thread - profile->threads.items);
    const uint32_t stack =
        intern(&profile->stacks, sample->frames, sample->depth * sizeof *sample->frames);
    struct profile_entry *entry =
        vec_find_or_add(&profile->entries, &profile->entry_index, (uint64_t)index << 32 | stack,
                        (struct profile_entry){.thread = index, .stack = stack});
    const uint64_t running_weight = sample->running ? sample->weight : 0;
    thread->gil_weight += sample->gil == GIL_HELD ? sample->weight : 0;
    thread->gil_wait_weight += sample->gil == GIL_AWAITED ? sample->weight : 0;
    thread->task_count = sample->task_count;
    entry->weight += sample->weight;
    entry->count += sample->count;
    entry->running_weight += running_weight;
    add_to_totals(profile, &(struct profile_entry){.thread = index,
                                                   .stack = stack,
                                                   .weight = sample->weight,
                                                   .running_weight = running_weight,
                                                   .count = sample->count});
    add_contention(profile, tid, sample);
}

static void name_thread(struct profile *profile, const struct event *event)
{
    struct profile_thread *thread = thread_of(profile, event->tid);
    thread->pid = event->pid;
    text_copy(thread->name, sizeof thread->name, event->text);
    if (event->kind == EVENT_THREAD && event->tid == event->pid)
        thread->process_name = intern_text(&profile->texts, event->text);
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
    case EVENT_PROCESS_INFO:
        profile->info = *event->info;
        break;
    case EVENT_THREAD:
    case EVENT_MAIN_THREAD:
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

struct stack profile_stack(const struct profile *profile, const struct profile_entry *entry)
{
    if (profile->borrowed)
        return stack_list_get(profile->borrowed, entry->stack);
    const struct interned *stack = &profile->stacks.entries.items[entry->stack];
    return (struct stack){.frames = stack->bytes, .depth = stack->size / sizeof(struct frame)};
}
