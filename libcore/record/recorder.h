#pragma once

/*
 * Writes events to a recording. A child process does the writing, if one can be started, so that a
 * stalled disk or pipe does not hold up the screen, and a stalled disk does not hold up our exit.
 *
 * Chunks wait in a backlog until the child's socket takes them. If the backlog passes 32 MiB, or a
 * write fails, the recording stops, and what was written until then can still be replayed.
 */

#include "libcore/base/loop.h"
#include "libcore/record/event.h"
#include "libcore/record/recording.h"

struct recorder;

/* "-" is stdout. `failed` is called, once, if writing stops working. */
struct recorder *recorder_open(struct loop *loop, const char *path, struct callback failed,
                               struct error *error);
/* Events are gathered in a chunk until event_is_flushed(). A shortage stops snapshots. */
struct event_sink recorder_sink(struct recorder *recorder);
/* Why it has stopped, or NULL. */
const struct error *recorder_error(const struct recorder *recorder);
/* Ends the recording, and waits for as long as it is being written. False if any was lost.
 * `spares_old` brings back the file that it replaced, as its own failure would. */
bool recorder_close(struct recorder *recorder, bool spares_old, struct error *error);
