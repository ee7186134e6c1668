#include "libcore/session/event_batch.h"

void event_batch_add(void *context, const struct event *event)
{
    struct event_batch *batch = context;
    event_copy(vec_push(&batch->events, *event), &batch->store);
}

void event_batch_send(const struct event_batch *batch, struct event_sink sink)
{
    vec_each (event, &batch->events)
        sink.take(sink.context, event);
}

void event_batch_free(struct event_batch *batch)
{
    vec_free(&batch->events);
    copy_store_free(&batch->store);
}

void event_batch_destroy(void *batch)
{
    if (batch)
        event_batch_free(batch);
    free(batch);
}
