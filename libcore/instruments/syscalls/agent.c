#include "libcore/instruments/syscalls/agent.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "libcore/base/child.h"
#include "libcore/base/shortage.h"
#include "libcore/base/time_budget.h"
#include "libcore/instruments/syscalls/follower.h"
#include "libcore/instruments/syscalls/pending_calls.h"
#include "libcore/instruments/syscalls/reporter.h"

/* Waking up for each call would cost the target more than all the rest. */
#define TURN_NS (20 * MILLISECOND_NS)
#define PENDING_CALLS_PERIOD_NS (200 * MILLISECOND_NS)

enum { CLEANUP_TIMEOUT_S = 60 };

struct agent {
    struct trace_plan plan;
    struct send_queue queue;
    struct reporter reporter;
    struct follower follower;
    struct pending_calls pending;
    struct tracer *tracer;
    struct time_budget pending_budget;
    int64_t interval_ns, due_ns;
};

void agent_plan(struct trace_plan *plan, const struct source_request *request)
{
    const unsigned classes = request->filter.classes ?: ~0U;
    *plan = (struct trace_plan){
        .totals = request->stream_type == STREAM_CALL_TOTALS,
        .stacks = request->stacks,
        .scope = request->scope,
    };
    for (enum call_table table = 0; table < CALL_TABLES; table++)
        for (uint32_t number = 0; number < SYSCALL_NUMBERS; number++)
            plan->wanted[table][number] =
                call_possible_classes((struct syscall_id){number, table}) & classes;
}

static void start_exit_alarm(UNUSED int signal)
{
    alarm(CLEANUP_TIMEOUT_S);
}

/*
 * The socket tells us when the tool has died. The alarm is in case we are stuck by then. Libraries
 * write warnings to stderr, which must not come to be a file of the kernel's.
 */
static void detach_from_tool(int socket)
{
    const int kept[] = {socket, STDERR_FILENO};
    child_detach("auscult-tracer", kept, getenv("AUSCULT_BPF_LOG") ? 2 : 1);
    for (int fd = 0; fd >= 0 && fd < STDERR_FILENO;)
        fd = open("/dev/null", O_RDWR);

    sigset_t unblocked;
    sigemptyset(&unblocked);
    sigaddset(&unblocked, SIGALRM);
    sigaddset(&unblocked, SIGRTMIN);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGALRM, SIG_DFL);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = start_exit_alarm, .sa_flags = SA_RESTART},
              NULL);
    sigprocmask(SIG_UNBLOCK, &unblocked, NULL);
    prctl(PR_SET_PDEATHSIG, SIGRTMIN);
    setsid();
}

static void take_totals(struct agent *agent)
{
    struct usage_sums sums = {0};
    pending_calls_describe_threads(&agent->pending, &sums);
    reporter_send_totals(&agent->reporter, agent->tracer, agent->pending.calls.items,
                         agent->pending.calls.count, &sums);
}

static void do_periodic_work(struct agent *agent)
{
    const int64_t now_ns = clock_now_ns();
    follower_update(&agent->follower);
    if (now_ns < agent->due_ns)
        return;
    agent->due_ns = now_ns + agent->interval_ns - (now_ns - agent->due_ns) % agent->interval_ns;
    if (!send_queue_has_room(&agent->queue))
        return;
    if (agent->plan.totals) {
        take_totals(agent);
    } else if (time_budget_begin(&agent->pending_budget)) {
        pending_calls_report_blocked(&agent->pending);
        time_budget_end(&agent->pending_budget);
    }
}

/* A tracer that counts its losses is paused while our queue is nearly full, so that the kernel's
 * buffer adds to ours. */
static bool may_work(const struct agent *agent)
{
    return !agent->tracer->kind->counts_losses || agent->plan.totals ||
           !send_queue_is_nearly_full(&agent->queue);
}

/* Nothing more is coming, so what is left can wait for the tool to take it. */
static void send_the_rest(struct agent *agent)
{
    const struct tracer_kind *kind = agent->tracer->kind;
    kind->stop(agent->tracer);
    agent->queue.is_ending = true;
    for (bool has_more = true; has_more && !send_queue_is_done(&agent->queue);) {
        const bool has_room = may_work(agent);
        has_more = !has_room || kind->work(agent->tracer, 0);
        send_queue_add_heartbeat(&agent->queue);
        send_queue_deliver(&agent->queue, has_room ? 0 : clock_now_ns() + MILLISECOND_NS, 0);
    }
}

static void trace(struct agent *agent)
{
    const struct tracer_kind *kind = agent->tracer->kind;
    for (bool is_asked_to_end = false; !is_asked_to_end && !shortage_noted();) {
        int64_t until_ns = MIN(clock_now_ns() + TURN_NS, agent->due_ns);
        const bool has_room = may_work(agent);
        const bool is_busy = has_room && kind->work(agent->tracer, until_ns);
        if (agent->reporter.stacks && call_stacks_await_runtimes(agent->reporter.stacks))
            until_ns = MIN(until_ns, clock_now_ns() + MILLISECOND_NS);
        do_periodic_work(agent);
        send_queue_mark_caught_up(&agent->queue);
        is_asked_to_end = !send_queue_deliver(&agent->queue, is_busy ? 0 : until_ns,
                                              has_room ? agent->tracer->wake_fd : 0);
    }
    send_the_rest(agent);
    if (agent->plan.totals)
        take_totals(agent);
    send_queue_end(&agent->queue, shortage_noted());
    /* Threads that ptrace holds still stop, and have to be let go while we wait. */
    while (!send_queue_is_done(&agent->queue)) {
        send_queue_deliver(&agent->queue, clock_now_ns() + MILLISECOND_NS, 0);
        kind->work(agent->tracer, 0);
    }
}

static bool begin(struct agent *agent, const struct tracer_kind *kind,
                  const struct target_list *targets, const struct output_destination *destination,
                  struct error *error)
{
    if (!follower_prepare(&agent->follower, &agent->plan, targets, destination, error))
        return false;
    agent->tracer = kind->open(&agent->plan, reporter_sink(&agent->reporter), error);
    if (agent->tracer && agent->reporter.stacks && kind->add_copy_plan)
        call_stacks_set_tracer(agent->reporter.stacks, agent->tracer);
    if (!agent->tracer || !follower_begin(&agent->follower, agent->tracer, targets, error))
        return false;
    if (shortage_noted()) {
        *error = *shortage_noted();
        return false;
    }
    agent->reporter.began_ns = clock_now_ns();
    pending_calls_init(&agent->pending, agent->tracer, &agent->reporter.ends);
    agent->due_ns = clock_now_ns() + agent->interval_ns;
    send_queue_open(&agent->queue);
    return true;
}

_Noreturn void agent_main(int socket, const struct tracer_kind *kind,
                          const struct source_request *request, const struct target_list *targets)
{
    static struct agent agent = {
        .pending_budget = {.percent = 3, .burst_ns = 100 * MILLISECOND_NS}};
    const struct output_destination destination =
        output_destination_of(request->scope.output_fd ?: STDOUT_FILENO);
    detach_from_tool(socket);
    agent_plan(&agent.plan, request);
    agent.interval_ns = agent.plan.totals ? request->interval_ns : PENDING_CALLS_PERIOD_NS;
    agent.queue.socket = socket;
    reporter_init(&agent.reporter, kind, &agent.plan, &request->filter, &agent.queue);

    struct error error;
    if (begin(&agent, kind, targets, &destination, &error))
        trace(&agent);
    else
        send_queue_refuse(&agent.queue, &error);
    call_stacks_free(agent.reporter.stacks);
    reader_close(&agent.pending.reader.reader);
    if (agent.tracer && kind->close)
        kind->close(agent.tracer);
    _exit(0);
}
