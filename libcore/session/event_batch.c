#include "libcore/session/event_batch.h"

static struct module *copy_module(const struct module *module)
{
    struct module *copy = alloc_copy(module, sizeof *module);
    copy->path = alloc_text(module->path);
    copy->fd = copy_fd(module->fd);
    copy->debug_fd = copy_fd(module->debug_fd);
    return copy;
}

static void free_module(struct module *module)
{
    close_fd(&module->fd);
    close_fd(&module->debug_fd);
    free((char *)module->path);
    free(module);
}

static bool has_text(const struct event *event)
{
    return event->kind == EVENT_THREAD || event->kind == EVENT_NOTICE || event->kind == EVENT_LABEL;
}

void event_batch_add(struct event_batch *batch, const struct event *event)
{
    struct event *copy = vec_push(&batch->events, *event);
    if (event->kind == EVENT_MODULE)
        copy->module = copy_module(event->module);
    else if (has_text(event))
        copy->text = alloc_text(event->text);
    else if (event->kind == EVENT_SAMPLE)
        copy->sample.frames =
            alloc_copy(event->sample.frames, event->sample.depth * sizeof(struct frame));
    else if (event->kind == EVENT_TRACE_RECORDS || event->kind == EVENT_HITS)
        copy->trace_records.bytes =
            alloc_copy(event->trace_records.bytes, event->trace_records.size);
    else if (event->kind == EVENT_JIT_MAP)
        copy->fd = copy_fd(event->fd);
    else if (event->kind == EVENT_PROCESS_INFO)
        copy->info = alloc_copy(event->info, sizeof *event->info);
    else if (event->kind == EVENT_END && event->error)
        copy->error = alloc_copy(event->error, sizeof *event->error);
}

void event_batch_free(void *pointer)
{
    struct event_batch *batch = pointer;
    vec_each (event, &batch->events) {
        if (event->kind == EVENT_MODULE)
            free_module((struct module *)event->module);
        else if (has_text(event))
            free((char *)event->text);
        else if (event->kind == EVENT_SAMPLE)
            free((struct frame *)event->sample.frames);
        else if (event->kind == EVENT_TRACE_RECORDS || event->kind == EVENT_HITS)
            free((char *)event->trace_records.bytes);
        else if (event->kind == EVENT_JIT_MAP)
            close_fd(&event->fd);
        else if (event->kind == EVENT_PROCESS_INFO)
            free((struct process_info *)event->info);
        else if (event->kind == EVENT_END)
            free((struct error *)event->error);
    }
    vec_free(&batch->events);
    free(batch);
}
