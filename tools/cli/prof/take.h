#pragma once

/* One recording being made: written as it comes, or kept in a window and written on request. */

#include "libcore/source/prof/scribe.h"
#include "libcore/source/prof/window.h"
#include "libcore/source/source.h"
#include "libcore/store/recorder.h"

/* Set the first three, and the window's span if there is to be one. */
struct take {
    const struct source_request *request;
    struct symbolizer *symbolizer;
    struct recorder *recorder; /* the owner's to close */
    struct window window;

    struct scribe *scribe;
    char source[32], targets[256];
    struct buffer notices; /* for the window; each with its NUL */
    uint64_t samples;      /* so far, or of the last stretch that was saved */
};

void take_free(struct take *take);
/* How many samples an event stands for. */
uint64_t take_count(const struct take *take, const struct event *event);
/* At EVENT_END the recording is completed. */
void take_event(struct take *take, const struct event *event);
/* Writes the window as a whole recording. */
void take_save(struct take *take, struct recorder *recorder);
