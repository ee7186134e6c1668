#pragma once

/* Locations as EVENT_LOCATION, each once, so that a stream needs no files. */

#include "libcore/base/map.h"
#include "libcore/record/event.h"

/* Zero is a new one. Free `numbers` when the locations' namer goes. */
struct location_sender {
    struct map numbers;
    int64_t count;
};

/* Its names, after sending the locations where it was inlined. */
struct named_location location_sender_describe(struct location_sender *sender,
                                               struct event_sink sink,
                                               const struct source_location *location);
/* Both return its number. The second sends nothing if one with the same names has been sent. */
int64_t location_sender_add(struct location_sender *sender, struct event_sink sink,
                            const struct named_location *named);
int64_t location_sender_send(struct location_sender *sender, struct event_sink sink,
                             const struct source_location *location);
