#include "libcore/instruments/syscalls/outbox.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/record/event_records.h"

/* No turn of a tracer adds as much as lies between them. */
enum { CROWDED_SIZE = 24 << 20, FULL_SIZE = 28 << 20, PARCEL_SIZE = 256 << 10 };

static size_t waiting(const struct outbox *outbox)
{
    return outbox->parcel_bytes + outbox->open.size;
}

static struct event event_now(enum event_kind kind)
{
    return (struct event){.kind = kind, .time_ns = clock_read_ns(CLOCK_REALTIME)};
}

static void send_at_once(struct outbox *outbox, struct event event)
{
    AUTO_BUFFER struct buffer record = {0};
    event_write(&record, &outbox->scratch, &event);
    send(outbox->socket, record.data, record.size, MSG_NOSIGNAL);
}

void outbox_open(struct outbox *outbox)
{
    send_at_once(outbox, event_now(EVENT_READY));
}

void outbox_refuse(struct outbox *outbox, const struct error *error)
{
    send_at_once(outbox, (struct event){.kind = EVENT_END, .error = error});
}

bool outbox_is_crowded(const struct outbox *outbox)
{
    return waiting(outbox) > CROWDED_SIZE;
}

/* Once full it stays so for a while, or the stream would be one call and one gap in turn. */
bool outbox_has_room(struct outbox *outbox)
{
    outbox->is_full = outbox->is_full ? outbox_is_crowded(outbox) : waiting(outbox) > FULL_SIZE;
    return !outbox->is_full;
}

static void close_parcel(struct outbox *outbox)
{
    outbox->parcel_bytes += outbox->open.size;
    vec_push(&outbox->parcels, outbox->open);
    outbox->open = outbox->spare;
    outbox->spare = (struct buffer){0};
}

void outbox_add(struct outbox *outbox, struct event event)
{
    /* After a shortage, a call may lack its path or its stack. */
    if (outbox->has_ended || (shortage_noted() && event.kind != EVENT_END))
        return;
    if (outbox->open.size >= PARCEL_SIZE)
        close_parcel(outbox);
    if (outbox->lost) {
        struct event gap = event_now(EVENT_LOST);
        gap.count = outbox->lost;
        event_write(&outbox->open, &outbox->scratch, &gap);
        outbox->lost = 0;
    }
    event_write(&outbox->open, &outbox->scratch, &event);
    outbox->has_news = event.kind != EVENT_CAUGHT_UP;
}

void outbox_add_lost(struct outbox *outbox, uint64_t calls)
{
    outbox->lost += calls;
}

void outbox_mark_caught_up(struct outbox *outbox)
{
    if ((outbox->has_news || outbox->lost) && outbox_has_room(outbox))
        outbox_add(outbox, event_now(EVENT_CAUGHT_UP));
}

void outbox_show_life(struct outbox *outbox)
{
    if (!waiting(outbox))
        outbox_add(outbox, event_now(EVENT_CAUGHT_UP));
}

void outbox_end(struct outbox *outbox, const struct error *error)
{
    struct event end = event_now(EVENT_END);
    end.error = error;
    outbox_add(outbox, end);
    outbox->has_ended = true;
}

/* Whether all of it went. */
static bool send_parcel(struct outbox *outbox)
{
    if (outbox->parcels.count == 0)
        close_parcel(outbox);
    struct buffer *parcel = &outbox->parcels.items[0];
    const ssize_t size = send(outbox->socket, parcel->data + outbox->sent,
                              parcel->size - outbox->sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    outbox->is_broken |= size < 0 && errno != EAGAIN && errno != EINTR;
    outbox->sent += (size_t)MAX(size, 0);
    if (outbox->sent < parcel->size)
        return false;
    outbox->parcel_bytes -= parcel->size;
    outbox->sent = parcel->size = 0;
    buffer_free(&outbox->spare);
    outbox->spare = *parcel;
    vec_remove(&outbox->parcels, 0);
    return true;
}

bool outbox_deliver(struct outbox *outbox, int64_t until_ns)
{
    do {
        while (waiting(outbox) && send_parcel(outbox))
            continue;
        if (outbox_is_done(outbox))
            return false;
        const struct timespec timeout = clock_timespec(MAX(until_ns - clock_now_ns(), 0));
        struct pollfd socket = {outbox->socket, (short)((outbox->is_ending ? 0 : POLLIN) |
                                                        (waiting(outbox) ? POLLOUT : 0))};
        if (ppoll(&socket, 1, &timeout, NULL) > 0 && socket.revents & ~POLLOUT)
            return false;
    } while (clock_now_ns() < until_ns);
    return true;
}

bool outbox_is_done(const struct outbox *outbox)
{
    return outbox->is_broken || (outbox->has_ended && !waiting(outbox));
}
