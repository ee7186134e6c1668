#pragma once

/* The records of a recording, read as they come from a file or a pipe. */

#include "libcore/base/loop.h"
#include "libcore/store/recording.h"

struct replay;

struct replay_listener {
    /* Returns false if the record is damaged. */
    bool (*take)(void *context, const struct record *record);
    /* The last call. `error` has no kind if the recording was whole, and ERROR_GONE if it was cut.
     */
    void (*end)(void *context, const struct error *error);
    void *context;
};

/* "-" is stdin. */
struct replay *replay_open(struct loop *loop, const char *path, struct replay_listener listener,
                           struct error *error);
bool replay_is_of_file(const struct replay *replay);
void replay_close(struct replay *replay);
