#include "libcore/instruments/sched/model/trace_index.h"

#include <assert.h>
#include <errno.h>

#include "libcore/instruments/sched/model/lane.h"
#include "libcore/linux/syscall.h"

enum { MAX_NOTICES_SIZE = 1 << 16 };

void trace_index_init(struct trace_index *trace)
{
    *trace = (struct trace_index){0};
    named_stacks_init(&trace->stacks);
    vec_push(&trace->threads, (struct trace_index_thread){.name = "idle"});
    vec_push(&trace->labels, (struct label){0});
}

void trace_index_free(struct trace_index *trace)
{
    vec_each (thread, &trace->threads) {
        if (thread->lane)
            lane_free(thread->lane);
        free(thread->lane);
    }
    vec_each (lane, &trace->cpus)
        lane_free(lane);
    vec_free(&trace->threads);
    vec_free(&trace->cpus);
    vec_free(&trace->gaps);
    vec_free(&trace->slices);
    vec_free(&trace->labels);
    vec_free(&trace->blocks);
    vec_free(&trace->sample_stacks);
    buffer_free(&trace->bytes);
    buffer_free(&trace->notices);
    map_free(&trace->code_names);
    named_stacks_free(&trace->stacks);
}

static bool trace_index_is_full(const struct trace_index *trace)
{
    return trace->trace_record_count >= MAX_TRACE_INDEX_RECORDS ||
           trace->bytes.size >> 20 >= MAX_TRACE_INDEX_MIB;
}

static void store(struct trace_index *trace, const struct trace_block *block)
{
    if (trace_index_is_full(trace)) {
        trace->problem = "has more than 32,000,000 events";
        return;
    }
    buffer_add(&trace->bytes, block->bytes, block->size);
    vec_push(&trace->blocks,
             (struct stored_block){.time_ns = block->time_ns, .end = trace->bytes.size});
    trace->trace_record_count += MIN(block->count, block->size);
}

void trace_index_take(struct trace_index *trace, const struct event *event)
{
    struct intern_pool *texts = &trace->stacks.texts;
    named_stacks_take(&trace->stacks, event);
    if (event->kind == EVENT_TRACE_RECORDS) {
        store(trace, &event->trace_records);
    } else if (event->kind == EVENT_TIMED_SAMPLE && !trace_index_is_full(trace)) {
        const uint64_t stack = (uint64_t)event->timed->stack;
        vec_push(&trace->sample_stacks,
                 stack < trace->stacks.list.ends.count ? (uint32_t)stack + 1 : 0);
    } else if (event->kind == EVENT_READY) {
        trace->source = intern_text(texts, event->label.source);
        trace->targets = intern_text(texts, event->label.targets);
    } else if (event->kind == EVENT_LOST) {
        trace->lost += event->count;
    } else if (event->kind == EVENT_NOTICE && trace->notices.size < MAX_NOTICES_SIZE) {
        buffer_printf(&trace->notices, "%s\n", event->text);
    }
}

const char *trace_index_code_name(const struct trace_index *trace, uint64_t code)
{
    return map_get(&trace->code_names, code);
}

bool trace_index_record(const struct trace_index *trace, uint32_t position,
                        struct trace_record *record)
{
    const char *start = trace->bytes.data;
    assert(position <= trace->bytes.size);
    return position &&
           trace_record_take(&(struct bytes){start + position - 1, start + trace->bytes.size},
                             &(int64_t){0}, record);
}

bool trace_index_is_interrupted_wait(const struct trace_index *trace, const struct slice *call)
{
    const struct label *label = &trace->labels.items[call ? call->label : 0];
    const int reason = call && !call->lacks_end ? syscall_errno((int64_t)call->value) : 0;
    return (label->is_futex || label->is_futex_wait) && (reason == EINTR || reason >= ERESTARTSYS);
}
