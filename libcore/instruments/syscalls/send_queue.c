#include "libcore/instruments/syscalls/send_queue.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/record/event_records.h"

/* One turn of a tracer adds less than the difference between the first two. */
enum { NEARLY_FULL_SIZE = 24 << 20, FULL_SIZE = 28 << 20, BLOCK_SIZE = 256 << 10 };

static size_t backlog_size(const struct send_queue *queue)
{
    return queue->block_bytes + queue->open.size;
}

static struct event event_now(enum event_kind kind)
{
    return (struct event){.kind = kind, .time_ns = clock_read_ns(CLOCK_REALTIME)};
}

static void send_at_once(struct send_queue *queue, struct event event)
{
    AUTO_BUFFER struct buffer record = {0};
    event_write(&record, &queue->scratch, &event);
    send(queue->socket, record.data, record.size, MSG_NOSIGNAL);
}

void send_queue_open(struct send_queue *queue)
{
    send_at_once(queue, event_now(EVENT_READY));
}

void send_queue_refuse(struct send_queue *queue, const struct error *error)
{
    send_at_once(queue, (struct event){.kind = EVENT_END, .error = error});
}

bool send_queue_is_nearly_full(const struct send_queue *queue)
{
    return backlog_size(queue) > NEARLY_FULL_SIZE;
}

/* Once full it stays so for a while, or the stream would be one call and one gap in turn. */
bool send_queue_has_room(struct send_queue *queue)
{
    queue->is_full =
        queue->is_full ? send_queue_is_nearly_full(queue) : backlog_size(queue) > FULL_SIZE;
    return !queue->is_full;
}

static void close_block(struct send_queue *queue)
{
    queue->block_bytes += queue->open.size;
    vec_push(&queue->blocks, queue->open);
    queue->open = queue->spare;
    queue->spare = (struct buffer){0};
}

void send_queue_add(struct send_queue *queue, struct event event)
{
    /* After a shortage, a call may lack its path or its stack. */
    if (queue->has_ended || (shortage_noted() && event.kind != EVENT_END))
        return;
    if (queue->open.size >= BLOCK_SIZE)
        close_block(queue);
    if (queue->lost) {
        struct event gap = event_now(EVENT_LOST);
        gap.count = queue->lost;
        event_write(&queue->open, &queue->scratch, &gap);
        queue->lost = 0;
    }
    event_write(&queue->open, &queue->scratch, &event);
    queue->has_new_events = event.kind != EVENT_CAUGHT_UP;
}

void send_queue_mark_caught_up(struct send_queue *queue)
{
    if ((queue->has_new_events || queue->lost) && send_queue_has_room(queue))
        send_queue_add(queue, event_now(EVENT_CAUGHT_UP));
}

void send_queue_add_heartbeat(struct send_queue *queue)
{
    if (!backlog_size(queue))
        send_queue_add(queue, event_now(EVENT_CAUGHT_UP));
}

void send_queue_end(struct send_queue *queue, const struct error *error)
{
    struct event end = event_now(EVENT_END);
    end.error = error;
    send_queue_add(queue, end);
    queue->has_ended = true;
}

/* Returns whether the whole block was sent. */
static bool send_block(struct send_queue *queue)
{
    if (queue->blocks.count == 0)
        close_block(queue);
    struct buffer *block = &queue->blocks.items[0];
    assert(queue->sent < block->size && block->size <= queue->block_bytes);
    const ssize_t size = send(queue->socket, block->data + queue->sent, block->size - queue->sent,
                              MSG_DONTWAIT | MSG_NOSIGNAL);
    queue->is_broken |= size < 0 && errno != EAGAIN && errno != EINTR;
    queue->sent += (size_t)MAX(size, 0);
    if (queue->sent < block->size)
        return false;
    queue->block_bytes -= block->size;
    queue->sent = block->size = 0;
    buffer_free(&queue->spare);
    queue->spare = *block;
    vec_remove(&queue->blocks, 0);
    return true;
}

bool send_queue_deliver(struct send_queue *queue, int64_t until_ns, int wake_fd)
{
    do {
        while (backlog_size(queue) && send_block(queue))
            continue;
        if (send_queue_is_done(queue))
            return false;
        const struct timespec timeout = clock_timespec(MAX(until_ns - clock_now_ns(), 0));
        struct pollfd polls[] = {{.fd = queue->socket,
                                  .events = (short)((queue->is_ending ? 0 : POLLIN) |
                                                    (backlog_size(queue) ? POLLOUT : 0))},
                                 {.fd = wake_fd ?: -1, .events = POLLIN}};
        if (ppoll(polls, COUNT_OF(polls), &timeout, NULL) > 0 && polls[0].revents & ~POLLOUT)
            return false;
        if (polls[1].revents)
            break;
    } while (clock_now_ns() < until_ns);
    return true;
}

bool send_queue_is_done(const struct send_queue *queue)
{
    return queue->is_broken || (queue->has_ended && !backlog_size(queue));
}
