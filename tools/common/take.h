#pragma once

/* One recording being made: written as it comes, or kept in a window and written on request. */

#include "libcore/base/loop.h"
#include "libcore/profile/naming/scribe.h"
#include "libcore/session/window.h"

struct take;

struct take_kind {
    enum stream_type stream_type;
    const char *noun; /* of what it counts */
    uint64_t (*count)(const struct event *event);
    /* Sends what each recording begins with. */
    void (*introduce)(const struct take *take, struct event_sink sink);
};

/* Set the first three, and the window's span if there is to be one. */
struct take {
    const struct take_kind *kind;
    struct symbolizer *symbolizer;
    struct event_sink sink;
    struct window window;

    struct scribe *scribe;
    char source[32], targets[256];
    struct buffer notices; /* for the window; each with its NUL */
    uint64_t count;        /* so far, or of the last stretch that was saved */
    unsigned saves;
};

void take_free(struct take *take);
/* At EVENT_END the recording is completed. */
void take_event(struct take *take, const struct event *event);
/* Writes the window as a whole recording, at the path with the next free number, and says so. */
void take_save(struct take *take, struct loop *loop, const char *path);
/* Says how much there is in a file. */
void take_tell(const struct take *take, const char *verb, const char *path);
