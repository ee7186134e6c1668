#include "libcore/linux/tracefs/queue.h"

#include <assert.h>

#include "libcore/base/clock.h"

struct __attribute__((packed)) entry {
    int64_t time_ns;
    uint32_t size;
    char bytes[];
};

/* A lane in a binary heap, with the earliest on top. */
struct head {
    int64_t time_ns;
    struct trace_lane *lane;
};

void trace_queue_free(struct trace_queue *queue)
{
    vec_each (lane, &queue->lanes)
        buffer_free(&lane->records);
    vec_free(&queue->lanes);
}

static void keep(void *context, const struct trace_data *data)
{
    struct buffer *records = &((struct trace_lane *)context)[data->cpu].records;
    struct entry *entry = (struct entry *)buffer_reserve(records, sizeof *entry + data->size);
    entry->time_ns = data->time_ns;
    entry->size = (uint32_t)data->size;
    memcpy(entry->bytes, data->bytes, data->size);
    records->size += sizeof *entry + data->size;
}

struct ring_progress trace_queue_read(struct trace_queue *queue, struct trace_ring *ring,
                                      size_t first_lane)
{
    while (queue->lanes.count < first_lane + ring->cpus.count)
        vec_push(&queue->lanes, (struct trace_lane){0});
    for (size_t cpu = 0; cpu < ring->cpus.count; cpu++) {
        struct trace_lane *lane = &queue->lanes.items[first_lane + cpu];
        if (lane->next)
            buffer_consume(&lane->records, lane->next);
        lane->next = 0;
        lane->cpu = (int)cpu;
    }
    return trace_ring_read(ring, keep, queue->lanes.items + first_lane);
}

static const struct entry *first_of(const struct trace_lane *lane)
{
    return (const struct entry *)(lane->records.data + lane->next);
}

static struct head head_of(struct trace_lane *lane)
{
    return (struct head){.time_ns =
                             lane->next < lane->records.size ? first_of(lane)->time_ns : NEVER_NS,
                         .lane = lane};
}

static void sift_down(struct head *heap, size_t count, size_t index, struct head head)
{
    for (size_t child; (child = 2 * index + 1) < count; index = child) {
        child += child + 1 < count && heap[child + 1].time_ns < heap[child].time_ns;
        if (head.time_ns <= heap[child].time_ns)
            break;
        heap[index] = heap[child];
    }
    heap[index] = head;
}

uint64_t trace_queue_drain(struct trace_queue *queue, int64_t until_ns,
                           void (*take)(void *context, const struct trace_data *data),
                           void *context)
{
    const size_t count = queue->lanes.count;
    AUTO_FREE struct head *heap = alloc_zeroed(count + 1, sizeof *heap);
    uint64_t taken = 0;
    for (size_t i = count; i-- > 0;)
        sift_down(heap, count, i, head_of(&queue->lanes.items[i]));
    for (; count && heap->time_ns <= until_ns && heap->time_ns != NEVER_NS; taken++) {
        struct trace_lane *lane = heap->lane;
        const struct entry *entry = first_of(lane);
        lane->next += sizeof *entry + entry->size;
        assert(lane->next <= lane->records.size);
        if (take)
            take(context, &(struct trace_data){.bytes = entry->bytes,
                                               .size = entry->size,
                                               .time_ns = entry->time_ns,
                                               .cpu = lane->cpu});
        sift_down(heap, count, 0, head_of(lane));
    }
    return taken;
}
