#include "libcore/base/job.h"

#include <stdlib.h>

#include "libcore/base/alloc.h"
#include "libcore/base/clock.h"
#include "libcore/base/worker.h"

struct assignment {
    const struct job_kind *kind;
    void *state;
};

struct job {
    struct worker *worker;

    /* The rest is for when there is no worker. */
    struct assignment *assignment;
    struct loop *loop;
    struct watch *timer;
    void *request;
    void (*receive)(void *owner, void *result);
    void *owner;
};

static void free_assignment(struct assignment *assignment)
{
    assignment->kind->free_state(assignment->state);
    free(assignment);
}

static void run(struct worker *worker, void *state)
{
    struct assignment *assignment = state;
    for (void *request; (request = worker_next_request(worker, NEVER_NS)); free(request))
        worker_post(worker, assignment->kind->perform(assignment->state, request));
    free_assignment(assignment);
}

struct job *job_start(struct loop *loop, const struct job_kind *kind, void *state,
                      void (*receive)(void *owner, void *result), void *owner)
{
    struct assignment *assignment = NEW(struct assignment, kind, state);
    struct worker *worker =
        worker_start(loop, &(struct worker_job){run, receive, kind->free_result}, assignment, owner,
                     &(struct error){0});
    return NEW(struct job, .worker = worker, .assignment = worker ? NULL : assignment, .loop = loop,
               .receive = receive, .owner = owner);
}

static void perform_here(void *context)
{
    struct job *job = context;
    const struct assignment *assignment = job->assignment;
    job->receive(job->owner, assignment->kind->perform(assignment->state, job->request));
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

void job_stop(struct job *job)
{
    if (!job)
        return;
    worker_stop(job->worker);
    loop_cancel(&job->timer);
    if (job->assignment)
        free_assignment(job->assignment);
    free(job->request);
    free(job);
}
