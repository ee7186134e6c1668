#pragma once

/*
 * Writes a recording of stacks or trace records, with the names of their frames. It writes events
 * as they come, or keeps the last seconds in a window and writes those on request.
 */

#include "libcore/base/loop.h"
#include "libcore/profile/naming/stack_interner.h"
#include "libcore/session/window.h"

struct recording_writer;

struct recording_writer_kind {
    enum stream_type stream_type;
    const char *noun; /* of what it counts */
    uint64_t (*count)(const struct event *event);
    /* Sends what each recording begins with. */
    void (*introduce)(const struct recording_writer *writer, struct event_sink sink);
};

/* Set the first three, and the window's span if there is to be one. */
struct recording_writer {
    const struct recording_writer_kind *kind;
    struct symbolizer *symbolizer;
    struct event_sink sink;
    struct window window;

    struct stack_interner *interner;
    char source[32], targets[256];
    struct event_batch notices; /* which the window does not keep */
    uint64_t count;             /* so far, or in the window that was saved last */
    unsigned saves;
};

void recording_writer_free(struct recording_writer *writer);
/* At EVENT_END the recording is completed. */
void recording_writer_event(struct recording_writer *writer, const struct event *event);
/* Writes the window as a whole recording, at the path with the next free number, and says so. */
void recording_writer_save(struct recording_writer *writer, struct loop *loop, const char *path);
/* Tells the user how many samples or events were written to `path`. */
void recording_writer_tell(const struct recording_writer *writer, const char *verb,
                           const char *path);
