#include "libcore/base/errand.h"

#include <stdlib.h>

#include "libcore/base/alloc.h"
#include "libcore/base/clock.h"
#include "libcore/base/worker.h"

struct assignment {
    const struct errand_kind *kind;
    void *state;
};

struct errand {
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

struct errand *errand_start(struct loop *loop, const struct errand_kind *kind, void *state,
                            void (*receive)(void *owner, void *result), void *owner)
{
    struct assignment *assignment = NEW(struct assignment, kind, state);
    struct worker *worker =
        worker_start(loop, &(struct worker_job){run, receive, kind->free_result}, assignment, owner,
                     &(struct error){0});
    return NEW(struct errand, .worker = worker, .assignment = worker ? NULL : assignment,
               .loop = loop, .receive = receive, .owner = owner);
}

static void perform_here(void *context)
{
    struct errand *errand = context;
    const struct assignment *assignment = errand->assignment;
    errand->receive(errand->owner, assignment->kind->perform(assignment->state, errand->request));
}

void errand_ask(struct errand *errand, const void *request, size_t size)
{
    if (errand->worker) {
        worker_request(errand->worker, alloc_copy(request, size));
        return;
    }
    free(errand->request);
    errand->request = alloc_copy(request, size);
    loop_cancel(&errand->timer);
    errand->timer = loop_timer(errand->loop, 0, 0, (struct callback){perform_here, errand});
}

void errand_stop(struct errand *errand)
{
    if (!errand)
        return;
    worker_stop(errand->worker);
    loop_cancel(&errand->timer);
    if (errand->assignment)
        free_assignment(errand->assignment);
    free(errand->request);
    free(errand);
}
