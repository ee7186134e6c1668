#include "libcore/source/calls/outbox.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "libcore/base/clock.h"
#include "libcore/store/event_records.h"

enum { MAX_BACKLOG_SIZE = 8 << 20 };

static size_t waiting(const struct outbox *outbox)
{
    return outbox->backlog.size - outbox->sent;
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

/* Once full it stays so for a while, or the stream would be one call and one gap in turn. */
bool outbox_has_room(struct outbox *outbox)
{
    outbox->is_full = waiting(outbox) > MAX_BACKLOG_SIZE / (outbox->is_full ? 2U : 1U);
    return !outbox->is_full;
}

void outbox_add(struct outbox *outbox, struct event event)
{
    if (outbox->has_ended)
        return;
    if (outbox->lost) {
        struct event gap = event_now(EVENT_LOST);
        gap.count = outbox->lost;
        event_write(&outbox->backlog, &outbox->scratch, &gap);
        outbox->lost = 0;
    }
    event_write(&outbox->backlog, &outbox->scratch, &event);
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

void outbox_end(struct outbox *outbox, const struct error *error)
{
    struct event end = event_now(EVENT_END);
    end.error = error;
    outbox_add(outbox, end);
    outbox->has_ended = true;
}

static void send_some(struct outbox *outbox)
{
    const ssize_t size = send(outbox->socket, outbox->backlog.data + outbox->sent, waiting(outbox),
                              MSG_DONTWAIT | MSG_NOSIGNAL);
    outbox->is_broken |= size < 0 && errno != EAGAIN && errno != EINTR;
    outbox->sent += (size_t)MAX(size, 0);
    if (outbox->sent >= waiting(outbox)) {
        buffer_consume(&outbox->backlog, outbox->sent);
        outbox->sent = 0;
    }
}

bool outbox_deliver(struct outbox *outbox, int64_t until_ns)
{
    do {
        if (waiting(outbox))
            send_some(outbox);
        if (outbox_is_done(outbox))
            return false;
        const struct timespec timeout = clock_timespec(MAX(until_ns - clock_now_ns(), 0));
        struct pollfd socket = {outbox->socket, (short)((outbox->has_ended ? 0 : POLLIN) |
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
