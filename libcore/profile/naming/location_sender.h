#pragma once

/*
 * Sends each source location once, as EVENT_LOCATION, so that a stream can be read without ELF
 * files.
 */

#include "libcore/base/map.h"
#include "libcore/record/event.h"

/* Zero is a new one. Free `numbers` when the locations' namer goes. */
struct location_sender {
    struct map numbers;
    int64_t count;
};

/* Returns the location's payload, after sending the locations that it was inlined into. */
struct named_location location_sender_describe(struct location_sender *sender,
                                               struct event_sink sink,
                                               const struct source_location *location);
/*
 * Both send a location and return its number. location_sender_send() skips one that was sent
 * before.
 */
int64_t location_sender_add(struct location_sender *sender, struct event_sink sink,
                            const struct named_location *named);
int64_t location_sender_send(struct location_sender *sender, struct event_sink sink,
                             const struct source_location *location);
