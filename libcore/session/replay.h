#pragma once

/* The records of a recording, read as they come from a file or a pipe. */

#include "libcore/base/loop.h"
#include "libcore/record/recording.h"

struct replay;

struct replay_listener {
    /* Returns false if the record is damaged. */
    bool (*take)(void *context, const struct record *record);
    /*
     * The last call. `error` has no kind if the recording was whole, and ERROR_GONE if it was cut
     * or is still being written.
     */
    void (*end)(void *context, const struct error *error);
    void *context;
    /* Optional: gets the pieces of an input that is no recording. False stops it, with an error. */
    bool (*take_other)(void *context, const char *bytes, size_t size, struct error *error);
};

/* "-" is stdin. */
struct replay *replay_open(struct loop *loop, const char *path, struct replay_listener listener,
                           struct error *error);
bool replay_is_of_file(const struct replay *replay);
/* How much of it has been read, and its size, which is 0 for a pipe. */
void replay_progress(const struct replay *replay, int64_t *done, int64_t *size);
/* Words the refusal of a recording of another stream type; 0 is ptop's. */
void replay_refuse(const char *path, uint64_t stream_type, struct error *error);
void replay_close(struct replay *replay);
