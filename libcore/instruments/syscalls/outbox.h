#pragma once

/* Events on their way from the agent to the tool, in bounded memory. */

#include "libcore/base/vec.h"
#include "libcore/record/event.h"

/* Set the socket and zero the rest. */
struct outbox {
    int socket;
    VEC(struct buffer) parcels; /* the backlog, oldest first; then comes `open` */
    struct buffer open, spare, scratch;
    size_t parcel_bytes, sent; /* the second of the first parcel */
    uint64_t lost;             /* and not yet told */
    bool is_ending;            /* for the owner to set, once it has heard that it should end */
    bool is_full, has_news, has_ended, is_broken;
};

/* Sends EVENT_READY, ahead of anything that has been added. */
void outbox_open(struct outbox *outbox);
/* In place of that, and of all that has been added. */
void outbox_refuse(struct outbox *outbox, const struct error *error);

/* Whether it will soon have no room. */
bool outbox_is_crowded(const struct outbox *outbox);
/* Whether to add anything that can be done without. */
bool outbox_has_room(struct outbox *outbox);
void outbox_add(struct outbox *outbox, struct event event);
void outbox_add_lost(struct outbox *outbox, uint64_t calls);
/* Unless nothing has been added since the last time. */
void outbox_mark_caught_up(struct outbox *outbox);
/* Gives the tool something to read, so that it does not take us for stuck. */
void outbox_show_life(struct outbox *outbox);
/* Nothing is added after this. */
void outbox_end(struct outbox *outbox, const struct error *error);

/* Sends as much as is taken until then. False as soon as the tool asks us to end, or has gone. */
bool outbox_deliver(struct outbox *outbox, int64_t until_ns);
bool outbox_is_done(const struct outbox *outbox);
