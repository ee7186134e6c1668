#include "libcore/unwind/runtime_batch.h"

/* Less than a page, so that no page is touched that was not asked for. */
enum { MAX_GAP = 2048 };
/* A span that has got this long takes no more, so that it fits into a helper's reply. */
enum { FULL_SPAN_SIZE = 14 << 10 };

void runtime_batch_free(struct runtime_batch *batch)
{
    vec_free(&batch->sorted);
    vec_free(&batch->spans);
    buffer_free(&batch->bytes);
}

static int compare_addresses(const void *left, const void *right)
{
    return COMPARE((*(struct read_request *const *)left)->address,
                   (*(struct read_request *const *)right)->address);
}

static void plan_spans(struct runtime_batch *batch)
{
    struct read_request *span = NULL;
    batch->spans.count = 0;
    vec_each (slot, &batch->sorted) {
        const struct read_request *request = *slot;
        if (!span || span->size >= FULL_SPAN_SIZE ||
            request->address - span->address > span->size + MAX_GAP)
            span = vec_push(&batch->spans, (struct read_request){.address = request->address});
        span->size = MAX(span->size, request->address - span->address + request->size);
    }
    char *next = buffer_reserve(&batch->bytes, vec_sum(item, &batch->spans, item->size));
    vec_each (item, &batch->spans) {
        item->out = next;
        next += item->size;
    }
}

void runtime_batch_read(struct runtime_batch *batch, struct runtime_memory *memory,
                        struct read_request *requests, size_t count)
{
    batch->sorted.count = 0;
    for (size_t i = 0; i < count; i++)
        vec_push(&batch->sorted, &requests[i]);
    vec_sort(&batch->sorted, compare_addresses);
    plan_spans(batch);
    runtime_read_many(memory, batch->spans.items, batch->spans.count);

    const struct read_request *span = batch->spans.items;
    vec_each (slot, &batch->sorted) {
        struct read_request *request = *slot;
        while (request->address - span->address > span->size ||
               request->size > span->size - (request->address - span->address))
            span++;
        request->is_done = span->is_done;
        if (span->is_done)
            memcpy(request->out, (const char *)span->out + (request->address - span->address),
                   request->size);
    }
}
