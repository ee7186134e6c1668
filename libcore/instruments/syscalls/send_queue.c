#include "libcore/instruments/syscalls/send_queue.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/record/event_records.h"

/* No turn of a tracer adds as much as lies between them. */
enum { CROWDED_SIZE = 24 << 20, FULL_SIZE = 28 << 20, PARCEL_SIZE = 256 << 10 };

static size_t waiting(const struct send_queue *queue)
{
    return queue->parcel_bytes + queue->open.size;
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

bool send_queue_is_crowded(const struct send_queue *queue)
{
    return waiting(queue) > CROWDED_SIZE;
}

/* Once full it stays so for a while, or the stream would be one call and one gap in turn. */
bool send_queue_has_room(struct send_queue *queue)
{
    queue->is_full = queue->is_full ? send_queue_is_crowded(queue) : waiting(queue) > FULL_SIZE;
    return !queue->is_full;
}

static void close_parcel(struct send_queue *queue)
{
    queue->parcel_bytes += queue->open.size;
    vec_push(&queue->parcels, queue->open);
    queue->open = queue->spare;
    queue->spare = (struct buffer){0};
}

void send_queue_add(struct send_queue *queue, struct event event)
{
    /* After a shortage, a call may lack its path or its stack. */
    if (queue->has_ended || (shortage_noted() && event.kind != EVENT_END))
        return;
    if (queue->open.size >= PARCEL_SIZE)
        close_parcel(queue);
    if (queue->lost) {
        struct event gap = event_now(EVENT_LOST);
        gap.count = queue->lost;
        event_write(&queue->open, &queue->scratch, &gap);
        queue->lost = 0;
    }
    event_write(&queue->open, &queue->scratch, &event);
    queue->has_news = event.kind != EVENT_CAUGHT_UP;
}

void send_queue_add_lost(struct send_queue *queue, uint64_t calls)
{
    queue->lost += calls;
}

void send_queue_mark_caught_up(struct send_queue *queue)
{
    if ((queue->has_news || queue->lost) && send_queue_has_room(queue))
        send_queue_add(queue, event_now(EVENT_CAUGHT_UP));
}

void send_queue_show_life(struct send_queue *queue)
{
    if (!waiting(queue))
        send_queue_add(queue, event_now(EVENT_CAUGHT_UP));
}

void send_queue_end(struct send_queue *queue, const struct error *error)
{
    struct event end = event_now(EVENT_END);
    end.error = error;
    send_queue_add(queue, end);
    queue->has_ended = true;
}

/* Whether all of it went. */
static bool send_parcel(struct send_queue *queue)
{
    if (queue->parcels.count == 0)
        close_parcel(queue);
    struct buffer *parcel = &queue->parcels.items[0];
    const ssize_t size = send(queue->socket, parcel->data + queue->sent, parcel->size - queue->sent,
                              MSG_DONTWAIT | MSG_NOSIGNAL);
    queue->is_broken |= size < 0 && errno != EAGAIN && errno != EINTR;
    queue->sent += (size_t)MAX(size, 0);
    if (queue->sent < parcel->size)
        return false;
    queue->parcel_bytes -= parcel->size;
    queue->sent = parcel->size = 0;
    buffer_free(&queue->spare);
    queue->spare = *parcel;
    vec_remove(&queue->parcels, 0);
    return true;
}

bool send_queue_deliver(struct send_queue *queue, int64_t until_ns)
{
    do {
        while (waiting(queue) && send_parcel(queue))
            continue;
        if (send_queue_is_done(queue))
            return false;
        const struct timespec timeout = clock_timespec(MAX(until_ns - clock_now_ns(), 0));
        struct pollfd socket = {queue->socket, (short)((queue->is_ending ? 0 : POLLIN) |
                                                       (waiting(queue) ? POLLOUT : 0))};
        if (ppoll(&socket, 1, &timeout, NULL) > 0 && socket.revents & ~POLLOUT)
            return false;
    } while (clock_now_ns() < until_ns);
    return true;
}

bool send_queue_is_done(const struct send_queue *queue)
{
    return queue->is_broken || (queue->has_ended && !waiting(queue));
}
