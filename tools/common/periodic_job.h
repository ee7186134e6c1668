#pragma once

/* A job that a view repeats, with a pause between one result and the next request. */

#include "libcore/base/job.h"

struct periodic_job {
    struct loop *loop;
    struct job *job;
    struct watch *timer;
};

/* Takes over the job, and asks it at once. */
void periodic_job_start(struct periodic_job *periodic, struct loop *loop, struct job *job);
/* Call this when a result has come. */
void periodic_job_ask_after(struct periodic_job *periodic, int64_t delay_ns);
void periodic_job_stop(struct periodic_job *periodic);
