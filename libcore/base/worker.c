#include "libcore/base/worker.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/base/vec.h"

enum { MAX_BACKLOG = 64 };
#define STOP_TIMEOUT_NS (100 * MILLISECOND_NS)

struct worker {
    struct worker_job job;
    void *state;
    pthread_t thread;
    int wakeup_fd;

    void *owner; /* the loop's thread only */
    struct watch *watch;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t changed;
    void *request;
    VEC(void *) messages;
    bool stopping, finished, abandoned;
};

static void destroy(struct worker *worker)
{
    vec_each (message, &worker->messages)
        worker->job.discard(*message);
    vec_free(&worker->messages);
    free(worker->request);
    close_fd(&worker->wakeup_fd);
    free(worker);
}

/* With the lock held. False once the deadline has passed. */
static bool await_change(struct worker *worker, int64_t deadline_ns)
{
    if (deadline_ns == NEVER_NS)
        return pthread_cond_wait(&worker->changed, &worker->lock) == 0;
    const struct timespec deadline = clock_timespec(deadline_ns);
    return pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC, &deadline) == 0;
}

static void broadcast_and_unlock(struct worker *worker)
{
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

static void *thread_main(void *argument)
{
    struct worker *worker = argument;
    worker->job.run(worker, worker->state);

    pthread_mutex_lock(&worker->lock);
    worker->finished = true;
    const bool abandoned = worker->abandoned;
    broadcast_and_unlock(worker);
    if (abandoned)
        destroy(worker);
    return NULL;
}

/* Takes over `wakeup_fd`. On failure returns NULL with errno set. */
static struct worker *spawn(const struct worker_job *job, void *state, int wakeup_fd)
{
    struct worker *worker =
        NEW(struct worker, .job = *job, .state = state, .wakeup_fd = wakeup_fd,
            .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER);

    /* Faults stay open: the kernel would otherwise kill us without restoring the terminal. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t blocked, usual;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &usual);
    /* It returns EAGAIN for a stack that cannot be mapped too, which only errno tells apart. */
    errno = 0;
    const int result = pthread_create(&worker->thread, NULL, thread_main, worker);
    const int failure = result && errno == ENOMEM ? ENOMEM : result;
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    if (!failure)
        return worker;
    destroy(worker);
    errno = failure;
    return NULL;
}

/* With the lock held. */
static bool await_end(struct worker *worker, int64_t deadline_ns)
{
    while (!worker->finished && await_change(worker, deadline_ns))
        continue;
    return worker->finished;
}

static void deliver(void *context)
{
    struct worker *worker = context;
    eventfd_read(worker->wakeup_fd, &(eventfd_t){0});

    pthread_mutex_lock(&worker->lock);
    AUTO_VEC __typeof__(worker->messages) messages = worker->messages;
    memset(&worker->messages, 0, sizeof worker->messages);
    broadcast_and_unlock(worker);

    vec_each (message, &messages)
        worker->job.receive(worker->owner, *message);
}

struct worker *worker_start(struct loop *loop, const struct worker_job *job, void *state,
                            void *owner, struct error *error)
{
    const int wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct worker *worker = wakeup_fd < 0 ? NULL : spawn(job, state, wakeup_fd);
    if (!worker) {
        shortage_fail_start("a thread", errno, error);
        errno = 0; /* the caller may do without, and its next error has a cause of its own */
        return NULL;
    }
    worker->owner = owner;
    worker->watch = loop_on_readable(loop, wakeup_fd, (struct callback){deliver, worker});
    return worker;
}

void worker_request(struct worker *worker, void *request)
{
    pthread_mutex_lock(&worker->lock);
    free(worker->request);
    worker->request = request;
    broadcast_and_unlock(worker);
}

void worker_stop(struct worker *worker)
{
    if (!worker)
        return;
    assert(!pthread_equal(pthread_self(), worker->thread));
    loop_cancel(&worker->watch);
    const pthread_t thread = worker->thread;
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_broadcast(&worker->changed);
    const bool finished = await_end(worker, clock_now_ns() + STOP_TIMEOUT_NS);
    worker->abandoned = !finished;
    pthread_mutex_unlock(&worker->lock);

    /* An abandoned thread frees the worker itself, if it ever ends. */
    if (!finished) {
        pthread_detach(thread);
        return;
    }
    pthread_join(thread, NULL);
    destroy(worker);
}

void *worker_next_request(struct worker *worker, int64_t deadline_ns)
{
    pthread_mutex_lock(&worker->lock);
    while (!worker->request && !worker->stopping && await_change(worker, deadline_ns))
        continue;
    void *request = worker->stopping ? NULL : worker->request;
    if (request)
        worker->request = NULL;
    pthread_mutex_unlock(&worker->lock);
    return request;
}

void worker_post(struct worker *worker, void *message)
{
    pthread_mutex_lock(&worker->lock);
    while (worker->messages.count >= MAX_BACKLOG && !worker->stopping)
        await_change(worker, NEVER_NS);
    vec_push(&worker->messages, message);
    pthread_mutex_unlock(&worker->lock);
    eventfd_write(worker->wakeup_fd, 1);
}

bool worker_is_stopping(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    const bool stopping = worker->stopping;
    pthread_mutex_unlock(&worker->lock);
    return stopping;
}

struct call {
    void (*function)(void *data);
    _Alignas(max_align_t) char data[];
};

/* The call comes back as a message, so that an abandoned one is freed like any other. */
static void run_call(struct worker *worker, void *state)
{
    struct call *call = state;
    call->function(call->data);
    worker_post(worker, call);
}

struct worker *worker_call_begin(void (*function)(void *data), const void *data, size_t size)
{
    static const struct worker_job job = {.run = run_call, .discard = free};
    struct call *call = alloc_bytes(sizeof *call + size);
    call->function = function;
    memcpy(call->data, data, size);
    struct worker *worker = spawn(&job, call, -1);
    if (!worker) {
        free(call);
        errno = 0; /* as in worker_start() */
    }
    return worker;
}

bool worker_call_end(struct worker *worker, void *data, size_t size, int64_t deadline_ns)
{
    pthread_mutex_lock(&worker->lock);
    const bool finished = await_end(worker, deadline_ns);
    pthread_mutex_unlock(&worker->lock);
    if (!finished)
        return false;
    assert(worker->job.run == run_call);
    memcpy(data, ((const struct call *)worker->state)->data, size);
    worker_stop(worker);
    return true;
}

bool worker_call(void (*function)(void *data), void *data, size_t size, int64_t timeout_ns)
{
    struct worker *worker = worker_call_begin(function, data, size);
    if (!worker)
        function(data);
    if (!worker || worker_call_end(worker, data, size, clock_now_ns() + timeout_ns))
        return true;
    worker_stop(worker);
    return false;
}
