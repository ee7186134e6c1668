#include "libcore/instruments/sched/model/chronicle.h"

#include <errno.h>

#include "libcore/instruments/sched/model/lane.h"
#include "libcore/linux/syscall.h"

enum { MAX_NOTICES_SIZE = 1 << 16 };

void chronicle_init(struct chronicle *chronicle)
{
    *chronicle = (struct chronicle){0};
    named_stacks_init(&chronicle->stacks);
    vec_push(&chronicle->threads, (struct chronicle_thread){"idle"});
    vec_push(&chronicle->labels, (struct label){0});
}

void chronicle_free(struct chronicle *chronicle)
{
    vec_each (thread, &chronicle->threads) {
        if (thread->lane)
            lane_free(thread->lane);
        free(thread->lane);
    }
    vec_each (lane, &chronicle->cpus)
        lane_free(lane);
    vec_free(&chronicle->threads);
    vec_free(&chronicle->cpus);
    vec_free(&chronicle->gaps);
    vec_free(&chronicle->incidents);
    vec_free(&chronicle->labels);
    vec_free(&chronicle->blocks);
    vec_free(&chronicle->sample_stacks);
    buffer_free(&chronicle->bytes);
    buffer_free(&chronicle->notices);
    map_free(&chronicle->code_names);
    named_stacks_free(&chronicle->stacks);
}

static bool chronicle_is_full(const struct chronicle *chronicle)
{
    return chronicle->moment_count >= MAX_CHRONICLE_MOMENTS ||
           chronicle->bytes.size >> 20 >= MAX_CHRONICLE_MIB;
}

static void store(struct chronicle *chronicle, const struct moment_block *block)
{
    if (chronicle_is_full(chronicle)) {
        chronicle->fault = "has more than 32,000,000 events";
        return;
    }
    buffer_add(&chronicle->bytes, block->bytes, block->size);
    vec_push(&chronicle->blocks, (struct stored_block){block->time_ns, chronicle->bytes.size});
    chronicle->moment_count += MIN(block->count, block->size);
}

void chronicle_take(struct chronicle *chronicle, const struct event *event)
{
    struct intern_pool *texts = &chronicle->stacks.texts;
    named_stacks_take(&chronicle->stacks, event);
    if (event->kind == EVENT_MOMENTS) {
        store(chronicle, &event->moments);
    } else if (event->kind == EVENT_TIMED_SAMPLE && !chronicle_is_full(chronicle)) {
        const uint64_t stack = (uint64_t)event->timed->stack;
        vec_push(&chronicle->sample_stacks,
                 stack < chronicle->stacks.list.ends.count ? (uint32_t)stack + 1 : 0);
    } else if (event->kind == EVENT_READY) {
        chronicle->source = intern_text(texts, event->label->source);
        chronicle->targets = intern_text(texts, event->label->targets);
    } else if (event->kind == EVENT_LOST) {
        chronicle->lost += event->count;
    } else if (event->kind == EVENT_NOTICE && chronicle->notices.size < MAX_NOTICES_SIZE) {
        buffer_printf(&chronicle->notices, "%s\n", event->text);
    }
}

void chronicle_name_code(struct chronicle *chronicle, uint64_t code, const char *name)
{
    map_put(&chronicle->code_names, code)->pointer =
        (char *)intern_text(&chronicle->stacks.texts, name);
}

const char *chronicle_code_name(const struct chronicle *chronicle, uint64_t code)
{
    return map_get(&chronicle->code_names, code);
}

bool chronicle_moment(const struct chronicle *chronicle, const struct incident *incident,
                      struct moment *moment)
{
    const char *start = chronicle->bytes.data;
    return incident->moment &&
           moment_take(&(struct bytes){start + incident->moment - 1, start + chronicle->bytes.size},
                       &(int64_t){0}, moment);
}

bool chronicle_is_interrupted_wait(const struct chronicle *chronicle, const struct incident *call)
{
    const struct label *label = &chronicle->labels.items[call ? call->label : 0];
    const int reason = call && !call->lacks_end ? syscall_errno((int64_t)call->value) : 0;
    return (label->is_futex || label->is_futex_wait) && (reason == EINTR || reason >= ERESTARTSYS);
}
