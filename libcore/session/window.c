#include "libcore/session/window.h"

#include <assert.h>

/* A record counts as at least this size, so that a full window is within a trace's limit. */
enum { LEAST_TRACE_RECORD_SIZE = 10 };

void window_free(struct window *window)
{
    vec_each (slice, &window->slices)
        event_batch_free(&slice->batch);
    vec_free(&window->slices);
    event_batch_free(&window->open.batch);
    map_free_with(&window->threads, event_batch_destroy);
}

static void note_thread(struct window *window, const struct event *event)
{
    event_batch_destroy(map_get(&window->threads, (uint64_t)event->tid));
    map_remove(&window->threads, (uint64_t)event->tid);
    if (event->kind != EVENT_THREAD)
        return;
    struct event_batch *batch = alloc_zeroed(1, sizeof *batch);
    event_batch_add(batch, event);
    map_put(&window->threads, (uint64_t)event->tid)->pointer = batch;
}

static void drop_oldest(struct window *window)
{
    assert(window->slices.count > 1 && window->slices.items->size <= window->size);
    struct window_slice *slice = window->slices.items;
    vec_each (event, &slice->batch.events)
        if (event->kind == EVENT_THREAD || (event->kind == EVENT_EXIT && event->tid))
            note_thread(window, event);
    window->start_ns = slice->end_ns;
    window->size -= slice->size;
    event_batch_free(&slice->batch);
    vec_remove(&window->slices, 0);
}

static void close_slice(struct window *window, int64_t end_ns)
{
    window->open.end_ns = end_ns;
    window->size += window->open.size;
    vec_push(&window->slices, window->open);
    window->open = (struct window_slice){0};
    while (window->slices.count > 1) {
        const bool is_old = window->slices.items[0].end_ns <= end_ns - window->span_ns;
        if (!is_old && window->size <= (size_t)MAX_WINDOW_MIB << 20)
            break;
        window->is_shortened = !is_old;
        drop_oldest(window);
    }
}

static bool is_kept(enum event_kind kind)
{
    return kind == EVENT_THREAD || kind == EVENT_EXIT || kind == EVENT_SAMPLE ||
           kind == EVENT_TRACE_RECORDS || kind == EVENT_TICKS || kind == EVENT_RESUMED ||
           kind == EVENT_LOST;
}

void window_take(struct window *window, const struct event *event)
{
    const enum event_kind kind = event->kind;
    if (kind == EVENT_READY)
        window->start_ns = event->time_ns;
    if (!is_kept(kind))
        return;
    /* The list of events may have as much room again. */
    window->open.size += 2 * sizeof *event;
    window->open.size +=
        kind == EVENT_SAMPLE ? event->sample.depth * sizeof(struct frame)
        : kind == EVENT_TRACE_RECORDS
            ? MAX(event->trace_records.size, event->trace_records.count * LEAST_TRACE_RECORD_SIZE)
            : 0;
    event_batch_add(&window->open.batch, event);
    if (kind == EVENT_TICKS)
        close_slice(window, event->time_ns);
}

void window_replay(const struct window *window, struct event_sink sink)
{
    map_each (slot, &window->threads)
        event_batch_send(slot->value.pointer, sink);
    vec_each (slice, &window->slices)
        event_batch_send(&slice->batch, sink);
    event_batch_send(&window->open.batch, sink);
}
