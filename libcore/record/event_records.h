#pragma once

/* Events as records: in a recording, and on their way from another process or thread. */

#include "libcore/record/event.h"
#include "libcore/record/fields.h"
#include "libcore/record/recording.h"

/* Appends a record, unless the event is of a kind that has none. */
void event_write(struct buffer *out, struct buffer *scratch, const struct event *event);

/* Zero is a new one. */
struct event_reader {
    struct buffer lists[MAX_LISTS];
};

void event_reader_free(struct event_reader *reader);
/* Sends a record's event, if it is one. False if it is damaged. */
bool event_read(struct event_reader *reader, const struct record *record, struct event_sink sink);
