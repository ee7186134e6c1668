#pragma once

/*
 * The source that replays a recording, from a file or a pipe, as fast as its events are taken.
 *
 * It reads the request's `replay_path`, where "-" is stdin, and refuses a recording of another
 * stream type. A recording that was cut short ends with a notice. One that is damaged, or whose run
 * failed, ends with an error. All that came before is delivered either way.
 */

#include "libcore/session/source.h"

extern const struct source_kind replay_source;

struct replay_status {
    bool is_file;
    int64_t read_bytes, size; /* the size of a pipe is 0 */
    /* Why it was not read whole: ERROR_GONE if it was cut short or is still being written. */
    struct error fault;
    struct error recorded_error; /* with which the recorded run ended */
};

/* It is kept up to date until the source is closed. */
const struct replay_status *replay_status(struct source *source);
/* For the sink, if the present event makes no sense. The replay ends as for a damaged record. */
void replay_reject(struct source *source);
