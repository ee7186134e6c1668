#pragma once

/* Runs a pipeline to its end, printing or in its live view. */

#include "tools/common/pipeline.h"
#include "tools/common/tool.h"

struct follow {
    struct source_request request;
    const char *record_path;
    bool live;
    bool stays_open; /* the view outlasts the time limit, since what was gathered is the result */
    bool verbose;    /* say when the source is attached, even if stderr is no terminal */
    struct event_sink printer; /* gets each event after the pipeline, unless the view is live */
    bool is_brief;             /* it is not worth saying that the source is attached */
    struct callback begun;     /* optional: called at EVENT_READY */
    struct callback ended;     /* optional: called before a command's status is asked for */
    bool has_begun;            /* the source got as far as EVENT_READY */
};

/* Takes over the run's targets. A launched command's exit status becomes the run's. */
bool follow_pipeline(struct run *run, struct pipeline *pipeline, struct follow *follow);
