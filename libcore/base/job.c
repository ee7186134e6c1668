#include "libcore/base/job.h"

#include <stdlib.h>

#include "libcore/base/alloc.h"
#include "libcore/base/clock.h"
#include "libcore/base/worker.h"

struct job_state {
    const struct job_kind *kind;
    void *state;
};

struct job {
    struct worker *worker;
    struct loop *loop;
    struct watch *timer;

    /* The rest is for when there is no worker. */
    struct job_state *job_state;
    void *request;
    void (*receive)(void *owner, void *result);
    void *owner;
};

static void free_job_state(struct job_state *job_state)
{
    job_state->kind->free_state(job_state->state);
    free(job_state);
}

static void run(struct worker *worker, void *state)
{
    struct job_state *job_state = state;
    for (void *request; (request = worker_next_request(worker, NEVER_NS)); free(request))
        worker_post(worker, job_state->kind->perform(job_state->state, request));
    free_job_state(job_state);
}

struct job *job_start(struct loop *loop, const struct job_kind *kind, void *state,
                      void (*receive)(void *owner, void *result), void *owner)
{
    struct job_state *job_state = NEW(struct job_state, .kind = kind, .state = state);
    struct worker *worker = worker_start(
        loop, &(struct worker_job){.run = run, .receive = receive, .discard = kind->free_result},
        job_state, owner, &(struct error){0});
    return NEW(struct job, .worker = worker, .job_state = worker ? NULL : job_state, .loop = loop,
               .receive = receive, .owner = owner);
}

static void perform_here(void *context)
{
    struct job *job = context;
    const struct job_state *job_state = job->job_state;
    job->receive(job->owner, job_state->kind->perform(job_state->state, job->request));
}

void job_ask(struct job *job, const void *request, size_t size)
{
    if (job->worker) {
        worker_request(job->worker, alloc_copy(request, size));
        return;
    }
    free(job->request);
    job->request = alloc_copy(request, size);
    loop_cancel(&job->timer);
    job->timer = loop_timer(job->loop, 0, 0, (struct callback){perform_here, job});
}

static void ask(void *job)
{
    job_ask(job, NULL, 0);
}

void job_ask_after(struct job *job, int64_t delay_ns)
{
    loop_cancel(&job->timer);
    job->timer = loop_timer(job->loop, delay_ns, 0, (struct callback){ask, job});
}

void job_stop(struct job *job)
{
    if (!job)
        return;
    worker_stop(job->worker);
    loop_cancel(&job->timer);
    if (job->job_state)
        free_job_state(job->job_state);
    free(job->request);
    free(job);
}
