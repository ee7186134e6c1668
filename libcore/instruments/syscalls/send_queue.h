#pragma once

/*
 * The queue of events from the agent to the tool, as records, in bounded memory.
 *
 * Records are appended to an open block, and blocks are sent from the front as the socket takes
 * them. When the queue is full, the caller adds each call to `lost` instead. The count goes out as
 * EVENT_LOST just before the next event, so that it marks the place of the gap.
 */

#include "libcore/base/vec.h"
#include "libcore/record/event.h"

/* Set the socket and zero the rest. */
struct send_queue {
    int socket;
    VEC(struct buffer) blocks; /* the backlog, oldest first; then comes `open` */
    struct buffer open, spare, scratch;
    size_t block_bytes;
    size_t sent;    /* bytes of the first block */
    uint64_t lost;  /* calls that no EVENT_LOST has reported yet */
    bool is_ending; /* for the owner to set, once the tool has asked it to end */
    bool is_full, has_new_events, has_ended, is_broken;
};

/* Sends EVENT_READY, ahead of anything that has been added. */
void send_queue_open(struct send_queue *queue);
/* Sends EVENT_END instead of EVENT_READY. What has been added is never sent. */
void send_queue_refuse(struct send_queue *queue, const struct error *error);

bool send_queue_is_nearly_full(const struct send_queue *queue);
/* Whether there is room for an event that could be dropped. */
bool send_queue_has_room(struct send_queue *queue);
void send_queue_add(struct send_queue *queue, struct event event);
/* Adds EVENT_CAUGHT_UP, if anything has been added or lost since the last one. */
void send_queue_mark_caught_up(struct send_queue *queue);
/* Gives the tool something to read, so that it does not take us for stuck. */
void send_queue_add_heartbeat(struct send_queue *queue);
/* Nothing is added after this. */
void send_queue_end(struct send_queue *queue, const struct error *error);

/*
 * Sends as much as is taken until then, or until `wake_fd` is readable, unless that is 0. False as
 * soon as the tool asks us to end, or has gone.
 */
bool send_queue_deliver(struct send_queue *queue, int64_t until_ns, int wake_fd);
bool send_queue_is_done(const struct send_queue *queue);
