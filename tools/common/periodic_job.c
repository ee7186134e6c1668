#include "tools/common/periodic_job.h"

static void ask(void *context)
{
    const struct periodic_job *periodic = context;
    job_ask(periodic->job, NULL, 0);
}

void periodic_job_start(struct periodic_job *periodic, struct loop *loop, struct job *job)
{
    *periodic = (struct periodic_job){.loop = loop, .job = job};
    ask(periodic);
}

void periodic_job_ask_after(struct periodic_job *periodic, int64_t delay_ns)
{
    loop_cancel(&periodic->timer);
    periodic->timer = loop_timer(periodic->loop, delay_ns, 0, (struct callback){ask, periodic});
}

void periodic_job_stop(struct periodic_job *periodic)
{
    loop_cancel(&periodic->timer);
    job_stop(periodic->job);
}
