#include "tools/common/periodic_job.h"

static void ask(void *context)
{
    const struct periodic_job *refresh = context;
    job_ask(refresh->job, NULL, 0);
}

void periodic_job_start(struct periodic_job *refresh, struct loop *loop, struct job *job)
{
    *refresh = (struct periodic_job){loop, job};
    ask(refresh);
}

void periodic_job_ask_after(struct periodic_job *refresh, int64_t rest_ns)
{
    loop_cancel(&refresh->timer);
    refresh->timer = loop_timer(refresh->loop, rest_ns, 0, (struct callback){ask, refresh});
}

void periodic_job_stop(struct periodic_job *refresh)
{
    loop_cancel(&refresh->timer);
    job_stop(refresh->job);
}
