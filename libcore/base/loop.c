#include "libcore/base/loop.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>

#include "libcore/base/clock.h"
#include "libcore/base/vec.h"

enum { RETRY_MS = 50 };

enum watch_kind { WATCH_CANCELLED, WATCH_FD, WATCH_SIGNAL, WATCH_IDLE, WATCH_TIMER };

struct watch {
    enum watch_kind kind;
    struct callback callback;
    struct pollfd poll;
    int signal_number;
    struct sigaction former_action;
    int64_t due_ns, period_ns;
};

struct loop {
    VEC(struct watch *) watches;
    VEC(struct pollfd) polls; /* only real descriptors: ppoll refuses more than RLIMIT_NOFILE */
    bool quitting;
};

static volatile sig_atomic_t pending[NSIG];
static volatile sig_atomic_t interrupted;

static volatile sig_atomic_t ignores_ctrl_c;

void loop_ignore_ctrl_c(bool ignores)
{
    ignores_ctrl_c = ignores;
}

static void note_signal(int number, siginfo_t *info, UNUSED void *context)
{
    if (number == SIGINT && info->si_code == SI_KERNEL && ignores_ctrl_c)
        return;
    pending[number] = true;
    if (number == SIGINT || number == SIGTERM || number == SIGHUP)
        interrupted = true;
}

bool loop_was_interrupted(void)
{
    return interrupted;
}

struct loop *loop_new(void)
{
    return alloc_zeroed(1, sizeof(struct loop));
}

void loop_free(struct loop *loop)
{
    vec_each (slot, &loop->watches) {
        struct watch *watch = *slot;
        loop_cancel(slot);
        free(watch);
    }
    vec_free(&loop->watches);
    vec_free(&loop->polls);
    free(loop);
}

static struct watch *add(struct loop *loop, enum watch_kind kind, struct callback callback)
{
    struct watch *watch =
        NEW(struct watch, .kind = kind, .callback = callback, .poll.fd = -1, .due_ns = NEVER_NS);
    return *vec_push(&loop->watches, watch);
}

struct watch *loop_on_hangup(struct loop *loop, int fd, struct callback callback)
{
    struct watch *watch = add(loop, WATCH_FD, callback);
    watch->poll.fd = fd;
    return watch;
}

struct watch *loop_on_readable(struct loop *loop, int fd, struct callback callback)
{
    struct watch *watch = loop_on_hangup(loop, fd, callback);
    watch->poll.events = POLLIN;
    return watch;
}

struct watch *loop_on_signal(struct loop *loop, int signal_number, struct callback callback)
{
    struct watch *watch = add(loop, WATCH_SIGNAL, callback);
    watch->signal_number = signal_number;
    sigaction(signal_number,
              &(struct sigaction){.sa_sigaction = note_signal, .sa_flags = SA_SIGINFO},
              &watch->former_action);
    return watch;
}

struct watch *loop_on_idle(struct loop *loop, struct callback callback)
{
    return add(loop, WATCH_IDLE, callback);
}

struct watch *loop_timer(struct loop *loop, int64_t delay_ns, int64_t period_ns,
                         struct callback callback)
{
    struct watch *watch = add(loop, WATCH_TIMER, callback);
    watch->due_ns = clock_now_ns() + delay_ns;
    watch->period_ns = period_ns;
    return watch;
}

void loop_cancel(struct watch **watch)
{
    if (!*watch)
        return;
    if ((*watch)->kind == WATCH_SIGNAL)
        sigaction((*watch)->signal_number, &(*watch)->former_action, NULL);
    (*watch)->kind = WATCH_CANCELLED;
    *watch = NULL;
}

void loop_quit(struct loop *loop)
{
    loop->quitting = true;
}

static void sweep_cancelled(struct loop *loop)
{
    size_t kept = 0;
    vec_each (watch, &loop->watches) {
        if ((*watch)->kind == WATCH_CANCELLED)
            free(*watch);
        else
            loop->watches.items[kept++] = *watch;
    }
    loop->watches.count = kept;
}

static void sleep_until_needed(struct loop *loop)
{
    /* Signals stay blocked from the look at `pending` until ppoll, or one could slip between. */
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);

    int64_t due_ns = NEVER_NS;
    loop->polls.count = 0;
    vec_each (watch, &loop->watches) {
        (*watch)->poll.revents = 0;
        if ((*watch)->kind == WATCH_FD)
            vec_push(&loop->polls, (*watch)->poll);
        due_ns = pending[(*watch)->signal_number] ? 0 : MIN(due_ns, (*watch)->due_ns);
    }
    const int64_t left_ns = due_ns - clock_now_ns();
    const struct timespec timeout = clock_timespec(MAX(left_ns, 0));
    /* Short of memory, say. That must not become a spin. */
    if (ppoll(loop->polls.items, loop->polls.count, due_ns == NEVER_NS ? NULL : &timeout, &usual) <
            0 &&
        errno != EINTR)
        poll(NULL, 0, RETRY_MS);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);

    size_t next = 0;
    vec_each (watch, &loop->watches)
        if ((*watch)->kind == WATCH_FD)
            (*watch)->poll = loop->polls.items[next++];
    assert(next == loop->polls.count);
}

/* Whether the watch's callback is to run now. Rearms the watch if so. */
static bool is_due(struct watch *watch, int64_t now_ns)
{
    if (watch->kind == WATCH_SIGNAL && pending[watch->signal_number]) {
        pending[watch->signal_number] = false;
        return true;
    }
    if (watch->kind == WATCH_TIMER && watch->due_ns <= now_ns) {
        const int64_t period_ns = watch->period_ns;
        watch->due_ns =
            period_ns ? now_ns + period_ns - (now_ns - watch->due_ns) % period_ns : NEVER_NS;
        return true;
    }
    return watch->kind == WATCH_FD && watch->poll.revents;
}

void loop_run(struct loop *loop)
{
    while (!loop->quitting) {
        for (size_t i = 0; i < loop->watches.count && !loop->quitting; i++)
            if (loop->watches.items[i]->kind == WATCH_IDLE)
                callback_call(loop->watches.items[i]->callback);
        if (loop->quitting)
            break;
        sweep_cancelled(loop);
        sleep_until_needed(loop);

        const int64_t now_ns = clock_now_ns();
        for (size_t i = 0, count = loop->watches.count; i < count && !loop->quitting; i++)
            if (is_due(loop->watches.items[i], now_ns))
                callback_call(loop->watches.items[i]->callback);
    }
    loop->quitting = false;
}
