#pragma once

/*
 * Writes a recording of stacks or trace records, with the names of their frames. It writes events
 * as they come, or keeps the last seconds in a window and writes those on request.
 */

#include "libcore/profile/naming/stack_interner.h"
#include "libcore/session/window.h"
#include "tools/common/scope.h"

struct recording_writer;

struct recording_writer_kind {
    enum stream_type stream_type;
    const char *name;           /* of what it writes */
    enum event_kind save_event; /* a save waits for this, so that it has what was on its way */
    const char *noun;           /* of what it counts */
    uint64_t (*count)(const struct event *event);
    /* Sends what each recording begins with. */
    void (*introduce)(const struct recording_writer *writer, struct event_sink sink);
};

/* Set the first group of members, and the window's span if there is to be one. */
struct recording_writer {
    const struct recording_writer_kind *kind;
    struct run *run;
    const char *path;       /* may be NULL if there is a sink */
    struct event_sink sink; /* optional: gets the events in the recorder's place */

    struct window window;
    struct pipeline pipeline;
    struct recorder *recorder;
    struct symbolizer *symbolizer;
    struct stack_interner *interner;
    struct event_batch notices; /* which the window does not keep */
    uint64_t count;             /* so far, or in the window that was saved last */
    unsigned saves;
    bool wants_save;
};

/* Follows the run's targets to the end. The printer passes on to recording_writer_event(). */
bool recording_writer_run(struct recording_writer *writer, struct follow *follow,
                          const struct debug_search *search);
/* At EVENT_END the recording is completed. */
void recording_writer_event(struct recording_writer *writer, const struct event *event);
/* A callback for a writer, to save the window at the path with a number. */
void recording_writer_ask_for_save(void *context);
