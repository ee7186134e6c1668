#include "libcore/linux/ptrace/sampler.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "libcore/base/child.h"
#include "libcore/base/shortage.h"
#include "libcore/linux/ptrace/arch.h"
#include "libcore/linux/ptrace/stop.h"

#define STOP_TIMEOUT_NS (100 * MILLISECOND_NS)
#define END_TIMEOUT_NS (200 * MILLISECOND_NS)

enum { STACK_SIZE = 512 << 10, RED_ZONE = 128, ANSWER_TIMEOUT_MS = 1500 };

/* Shared with the helper, which has the same program at the same addresses. */
struct shared_sample {
    int64_t kill_time_ns;
    struct ptrace_sample sample;
    struct copy_plan plan;
    struct copy_result copied;
    char stack[STACK_SIZE];
};

struct helper {
    struct shared_sample *shared;
    struct stopper stopper;
    pid_t wanted;
    struct copied_thread copied;
    int result; /* for that one: 0 or an errno */
};

static void copy_heap(struct helper *helper)
{
    struct shared_sample *shared = helper->shared;
    stopper_limit_wait(&helper->stopper, true);
    copy_plan_run(&shared->plan, helper->copied, &shared->copied);
    stopper_limit_wait(&helper->stopper, false);
}

static bool copy_stack(struct helper *helper, const struct stop *stop)
{
    struct ptrace_sample *sample = &helper->shared->sample;
    char *bytes = helper->shared->stack;
    if (!arch_read_stopped_registers(stop->tid, &sample->registers))
        return false;
    /* An epilogue's unwind rules point at registers that it has already popped. */
    const uint64_t address = sample->registers.values[sample->registers.abi->sp] - RED_ZONE;
    sample->stack = (struct memory_copy){
        .address = address,
        .bytes = bytes,
        .size = stopper_read_memory(&helper->stopper, stop->tid, address, bytes, STACK_SIZE)};
    sample->position = stop->position;
    if (helper->shared->plan.count)
        copy_heap(helper);
    return true;
}

static void take_stop(void *context, const struct stop *stop)
{
    struct helper *helper = context;
    if (stop->tid == helper->wanted)
        helper->result = stop->kind == STOP_FIRST && copy_stack(helper, stop) ? 0 : ESRCH;
}

/* A thread that is traced is safe from signals whether it has stopped yet or not. */
static bool protect_others(struct stopper *stopper, const struct ptrace_sample_request *request)
{
    const struct protected_thread *end = request->protected + request->protected_count;
    for (const struct protected_thread *thread = request->protected; thread < end; thread++)
        if (!thread->may_attach && !stopper_traces(stopper, thread->tid))
            return false;
    for (const struct protected_thread *thread = request->protected; thread < end; thread++)
        if (!stopper_attach(stopper, thread->tid, ROLE_TRACE_CALL) && errno != ESRCH)
            return false;
    return true;
}

static int serve(struct helper *helper, const struct ptrace_sample_request *request)
{
    struct stopper *stopper = &helper->stopper;
    if (!protect_others(stopper, request))
        return EDEADLK;
    const bool is_attached = stopper_attach(
        stopper, request->tid, request->is_recipient ? ROLE_STOP_RECIPIENT : ROLE_STOP);
    helper->wanted = request->tid;
    helper->copied = request->copied;
    helper->result = is_attached ? ETIMEDOUT : errno;
    for (const int64_t end_ns = clock_now_ns() + STOP_TIMEOUT_NS;
         is_attached && helper->result == ETIMEDOUT && clock_now_ns() < end_ns;)
        stopper_serve(stopper, (struct stop_handler){take_stop, helper}, end_ns);
    stopper_release(stopper, request->tid);
    return helper->result;
}

static _Noreturn void run_helper(int socket, struct shared_sample *shared)
{
    static struct helper helper;
    helper.shared = shared;
    stopper_share_kill_time(&shared->kill_time_ns);
    child_detach("auscult-sampler", &socket, 1);
    signal(SIGCHLD, SIG_DFL);
    setsid();
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    struct pollfd polls[] = {{socket, POLLIN}, {signalfd(-1, &child, SFD_NONBLOCK), POLLIN}};
    for (struct ptrace_sample_request request; polls[1].fd >= 0;) {
        while (stopper_serve(&helper.stopper, (struct stop_handler){0}, 0))
            continue;
        const struct timespec timeout = clock_timespec(
            CLAMP(stopper_next_deadline(&helper.stopper) - clock_now_ns(), 0, 3600 * SECOND_NS));
        if (ppoll(polls, COUNT_OF(polls), &timeout, NULL) <= 0 || !polls[0].revents)
            continue;
        if (recv(socket, &request, sizeof request, 0) != sizeof request)
            break;
        send(socket, &(int){serve(&helper, &request)}, sizeof(int), MSG_NOSIGNAL);
    }
    stopper_exit(&helper.stopper);
}

static bool start(struct ptrace_sampler *sampler)
{
    int socket = -1;
    struct shared_sample *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const pid_t helper = shared == MAP_FAILED ? -1 : child_fork(SOCK_SEQPACKET, &socket);
    if (helper == 0)
        run_helper(socket, shared);
    shortage_note_start("a helper process", helper < 0 ? errno : 0);
    if (helper > 0)
        *sampler = (struct ptrace_sampler){.helper = helper, .socket = socket, .shared = shared};
    else if (shared != MAP_FAILED)
        munmap(shared, sizeof *shared);
    return helper > 0;
}

void ptrace_sampler_close(struct ptrace_sampler *sampler)
{
    if (!sampler->helper)
        return;
    copy_collector_free(&sampler->heap_copies);
    close_fd(&sampler->socket);
    child_await(sampler->helper, END_TIMEOUT_NS);
    munmap(sampler->shared, sizeof *sampler->shared);
    sampler->helper = 0;
}

static void note_death(struct ptrace_sampler *sampler)
{
    if (poll(&(struct pollfd){.fd = sampler->socket}, 1, 0) > 0 &&
        !stopper_has_timed_out(sampler->shared->kill_time_ns))
        shortage_fail_helper("the helper that stops threads", sampler->helper, &sampler->failure);
}

static struct memory_copies collect_copies(struct ptrace_sampler *sampler)
{
    const struct copy_result *copied = &sampler->shared->copied;
    copy_collector_clear(&sampler->heap_copies);
    for (size_t i = 0; sampler->shared->plan.count && i < copied->count; i++)
        copy_collector_add(&sampler->heap_copies, &copied->pieces[i]);
    return copy_collector_list(&sampler->heap_copies);
}

bool ptrace_sampler_take(struct ptrace_sampler *sampler,
                         const struct ptrace_sample_request *request, struct ptrace_sample *sample)
{
    errno = ECHILD;
    if (sampler->failure.kind || (!sampler->helper && !start(sampler)))
        return false;
    sampler->shared->plan.count = 0;
    if (request->copy_plan)
        sampler->shared->plan = *request->copy_plan;
    int result = ETIMEDOUT;
    if (send(sampler->socket, request, sizeof *request, MSG_NOSIGNAL) < 0 ||
        poll(&(struct pollfd){sampler->socket, POLLIN}, 1, ANSWER_TIMEOUT_MS) <= 0 ||
        recv(sampler->socket, &result, sizeof result, 0) != sizeof result) {
        note_death(sampler);
        ptrace_sampler_close(sampler);
    }
    if (!result) {
        *sample = sampler->shared->sample;
        sample->heap_copies = collect_copies(sampler);
    }
    errno = result;
    return !result;
}
