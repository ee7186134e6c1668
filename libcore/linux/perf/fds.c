#include "libcore/linux/perf/fds.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/worker.h"

/* A holder is not worth its thread for less than this part of a table. */
enum { SMALLEST_FRACTION = 32 };

struct fd_holder {
    perf_fd_list events;
    struct worker *worker;
    sem_t asked, answered;
    perf_fd_visitor *visit;
    void *context;
};

static void visit_list(perf_fd_list *events, perf_fd_visitor *visit, void *context)
{
    size_t kept = 0;
    vec_each (event, events) {
        if (visit(context, *event))
            events->items[kept++] = *event;
        else
            close(event->fd);
    }
    events->count = kept;
}

static bool keep_none(UNUSED void *context, UNUSED struct perf_fd event)
{
    return false;
}

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0 && errno == EINTR)
        continue;
}

/* Gives this thread a table with only these. Containers forbid unshare(); old kernels lack the
 * other call. */
static bool unshare_table(const perf_fd_list *events)
{
    int end = 0;
    vec_each (event, events)
        end = MAX(end, event->fd + 1);
    if (close_range((unsigned)end, ~0U, CLOSE_RANGE_UNSHARE) < 0) {
        if (unshare(CLONE_FILES) < 0)
            return false;
        end = (int)sysconf(_SC_OPEN_MAX);
    }
    AUTO_FREE bool *is_kept = alloc_zeroed((size_t)end + 1, sizeof *is_kept);
    vec_each (event, events)
        is_kept[event->fd] = true;
    for (int fd = 0; fd < end; fd++)
        if (!is_kept[fd])
            close(fd);
    return true;
}

/* The thread ends once it holds nothing. */
static void hold(void *data)
{
    struct fd_holder *holder = *(struct fd_holder **)data;
    if (!unshare_table(&holder->events))
        holder->events.count = 0;
    while (holder->events.count) {
        sem_post(&holder->answered);
        wait_for(&holder->asked);
        visit_list(&holder->events, holder->visit, holder->context);
    }
    sem_post(&holder->answered);
}

static void free_holder(struct fd_holder *holder)
{
    if (holder->worker)
        worker_call_end(holder->worker, &(void *){0}, sizeof(void *), NEVER_NS);
    sem_destroy(&holder->asked);
    sem_destroy(&holder->answered);
    vec_free(&holder->events);
    free(holder);
}

/* Without a holder the events stay where they are, and opening another may then fail. */
static void move_to_holder(struct perf_fds *set)
{
    struct fd_holder *holder = NEW(struct fd_holder, .events = set->recent);
    vec_detach(&holder->events);
    sem_init(&holder->asked, 0, 0);
    sem_init(&holder->answered, 0, 0);
    holder->worker = worker_call_begin(hold, &holder, sizeof(void *));
    if (holder->worker)
        wait_for(&holder->answered);
    if (!holder->worker || !holder->events.count) {
        free_holder(holder);
        return;
    }
    vec_push(&set->holders, holder);
    visit_list(&set->recent, keep_none, NULL);
}

/* The kernel gives out the lowest free number, so the latest shows how full the table is. */
static void move_if_fuller(struct perf_fds *set, long percent)
{
    const long limit = sysconf(_SC_OPEN_MAX), count = (long)set->recent.count;
    if (count > limit / SMALLEST_FRACTION &&
        set->recent.items[count - 1].fd * 100L >= limit * percent)
        move_to_holder(set);
}

void perf_fds_add(struct perf_fds *set, struct perf_fd event)
{
    vec_push(&set->recent, event);
    move_if_fuller(set, 75);
}

void perf_fds_make_room(struct perf_fds *set)
{
    move_if_fuller(set, 25);
}

void perf_fds_visit(struct perf_fds *set, perf_fd_visitor *visit, void *context)
{
    size_t kept = 0;
    vec_each (slot, &set->holders) {
        struct fd_holder *holder = *slot;
        holder->visit = visit;
        holder->context = context;
        sem_post(&holder->asked);
        wait_for(&holder->answered);
        if (holder->events.count)
            set->holders.items[kept++] = holder;
        else
            free_holder(holder);
    }
    set->holders.count = kept;
    visit_list(&set->recent, visit, context);
}

void perf_fds_close(struct perf_fds *set)
{
    perf_fds_visit(set, keep_none, NULL);
    vec_free(&set->holders);
    vec_free(&set->recent);
}
