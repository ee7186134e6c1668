#pragma once

/*
 * The two ways in which an event outlives a sink's call: as a copy, within the process, and as a
 * record, in a recording or on its way from another process.
 */

#include "libcore/record/event.h"
#include "libcore/record/fields.h"
#include "libcore/record/recording.h"

/* Points the event to copies of all that it has borrowed, which the store then owns. */
void event_copy(struct event *event, struct copy_store *store);

/* Whether a recording should be written out after such an event. */
bool event_is_flushed(enum event_kind kind);
/* Appends a record, unless the event is of a kind that has none. */
void event_write(struct buffer *out, struct buffer *scratch, const struct event *event);

/* Holds the lists of the event being read. A zeroed one is ready for use. */
struct event_reader {
    struct buffer lists[MAX_LISTS];
};

void event_reader_free(struct event_reader *reader);
/* Sends the record's event, unless its kind is unknown. False if the record is damaged. */
bool event_read(struct event_reader *reader, const struct record *record, struct event_sink sink);
