#pragma once

/* Events on their way from the agent to the tool, in bounded memory. */

#include "libcore/base/vec.h"
#include "libcore/record/event.h"

/* Set the socket and zero the rest. */
struct send_queue {
    int socket;
    VEC(struct buffer) parcels; /* the backlog, oldest first; then comes `open` */
    struct buffer open, spare, scratch;
    size_t parcel_bytes, sent; /* the second of the first parcel */
    uint64_t lost;             /* and not yet told */
    bool is_ending;            /* for the owner to set, once it has heard that it should end */
    bool is_full, has_news, has_ended, is_broken;
};

/* Sends EVENT_READY, ahead of anything that has been added. */
void send_queue_open(struct send_queue *queue);
/* In place of that, and of all that has been added. */
void send_queue_refuse(struct send_queue *queue, const struct error *error);

/* Whether it will soon have no room. */
bool send_queue_is_crowded(const struct send_queue *queue);
/* Whether to add anything that can be done without. */
bool send_queue_has_room(struct send_queue *queue);
void send_queue_add(struct send_queue *queue, struct event event);
void send_queue_add_lost(struct send_queue *queue, uint64_t calls);
/* Unless nothing has been added since the last time. */
void send_queue_mark_caught_up(struct send_queue *queue);
/* Gives the tool something to read, so that it does not take us for stuck. */
void send_queue_show_life(struct send_queue *queue);
/* Nothing is added after this. */
void send_queue_end(struct send_queue *queue, const struct error *error);

/* Sends as much as is taken until then. False as soon as the tool asks us to end, or has gone. */
bool send_queue_deliver(struct send_queue *queue, int64_t until_ns);
bool send_queue_is_done(const struct send_queue *queue);
