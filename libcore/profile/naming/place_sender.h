#pragma once

/* Places as EVENT_PLACE, each once, so that a stream needs no files. */

#include "libcore/base/map.h"
#include "libcore/record/event.h"

/* Zero is a new one. Free `numbers` when the places' namer goes. */
struct place_sender {
    struct map numbers;
    int64_t count;
};

/* Its names, after sending the places where it was inlined. */
struct named_place place_sender_describe(struct place_sender *sender, struct event_sink sink,
                                         const struct place *place);
/* Both return its number. The second sends nothing if one with the same names has been sent. */
int64_t place_sender_add(struct place_sender *sender, struct event_sink sink,
                         const struct named_place *named);
int64_t place_sender_send(struct place_sender *sender, struct event_sink sink,
                          const struct place *place);
