/* The sources of system calls. Each starts an agent with its tracer, and passes on the events. */

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "libcore/base/child.h"
#include "libcore/base/shortage.h"
#include "libcore/instruments/syscalls/agent.h"
#include "libcore/instruments/syscalls/public.h"
#include "libcore/linux/ptrace/stop.h"
#include "libcore/record/event_records.h"

#define START_TIMEOUT_NS (60 * SECOND_NS)
#define FINISH_TIMEOUT_NS (5 * SECOND_NS)
#define INTERRUPTED_TIMEOUT_NS (800 * MILLISECOND_NS)
#define CLEANUP_TIMEOUT_NS (700 * MILLISECOND_NS)

enum { PIECE_SIZE = 256 << 10 };

struct call_source {
    struct source source;
    struct loop *loop;
    struct event_sink sink;
    pid_t agent;
    int socket;
    int64_t *kill_time_ns; /* shared with the agent */
    struct watch *input, *watchdog;
    struct buffer bytes;
    struct event_reader reader;
    bool is_finishing;
};

static void stop_listening(struct call_source *source)
{
    loop_cancel(&source->input);
    loop_cancel(&source->watchdog);
}

static void pass_on(void *context, const struct event *event)
{
    struct call_source *source = context;
    if (event->kind == EVENT_END)
        stop_listening(source);
    else if (event->kind == EVENT_READY && !source->is_finishing)
        loop_cancel(&source->watchdog);
    source->sink.take(source->sink.context, event);
}

static void end_badly(struct call_source *source, const char *how)
{
    struct error error;
    error_set(&error, ERROR_BLOCKED,
              "the tracing process %s, and the targets run on untraced; ptop --stuck may say why",
              how);
    pass_on(source, &(struct event){.kind = EVENT_END, .error = &error});
}

static void watch_over(struct call_source *source, int64_t timeout_ns);

static void give_up(void *context)
{
    struct call_source *source = context;
    /* It is we who were held up, by a slow reader, if there is something to read. */
    if (poll(&(struct pollfd){.fd = source->socket, .events = POLLIN, .revents = 0}, 1, 0) > 0) {
        watch_over(source, INTERRUPTED_TIMEOUT_NS);
        return;
    }
    kill(source->agent, SIGKILL);
    end_badly(source, "did not answer");
}

static void watch_over(struct call_source *source, int64_t timeout_ns)
{
    loop_cancel(&source->watchdog);
    source->watchdog = loop_timer(source->loop, timeout_ns, 0, (struct callback){give_up, source});
}

static void await_end(struct call_source *source)
{
    watch_over(source, loop_was_interrupted() ? INTERRUPTED_TIMEOUT_NS : FINISH_TIMEOUT_NS);
}

static void take_input(void *context)
{
    struct call_source *source = context;
    struct buffer *input = &source->bytes;
    const ssize_t size =
        recv(source->socket, buffer_reserve(input, PIECE_SIZE), PIECE_SIZE, MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0 && stopper_has_timed_out(*source->kill_time_ns)) {
        end_badly(source, "was held up by a target's memory");
        return;
    }
    if (size <= 0) {
        struct error error;
        shortage_fail_helper("the tracing process", source->agent, &error);
        pass_on(source, &(struct event){.kind = EVENT_END, .error = &error});
        return;
    }
    input->size += (size_t)size;
    struct bytes bytes = bytes_of(input->data, input->size);
    const char *taken = bytes.next;
    for (struct record record; source->input && recording_take_record(&bytes, &record);) {
        event_read(&source->reader, &record, (struct event_sink){pass_on, source});
        taken = bytes.next;
    }
    buffer_consume(input, (size_t)(taken - input->data));
    if (source->input && source->is_finishing)
        await_end(source);
}

static const struct tracer_kind *tracer_of(const struct source_kind *kind)
{
    return kind == &bpf_source       ? &bpf_tracer
           : kind == &tracefs_source ? &tracefs_tracer
                                     : &ptrace_tracer;
}

static struct source *open_source(const struct source_kind *kind, struct loop *loop,
                                  const struct source_request *request,
                                  const struct target_list *targets, struct event_sink sink,
                                  struct error *error)
{
    const struct tracer_kind *tracer = tracer_of(kind);
    struct trace_plan plan;
    agent_plan(&plan, request);
    if (!tracer->check(&plan, error))
        return NULL;

    int socket;
    int64_t *kill_time_ns =
        mmap(NULL, sizeof(int64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const pid_t agent = kill_time_ns == MAP_FAILED ? -1 : child_fork(SOCK_STREAM, &socket);
    if (agent == 0) {
        stopper_share_kill_time(kill_time_ns);
        setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){PIECE_SIZE * 4}, sizeof(int));
        agent_main(socket, tracer, request, targets);
    }
    if (agent < 0) {
        shortage_fail_start("a process to trace", errno, error);
        munmap(kill_time_ns, sizeof(int64_t));
        return NULL;
    }
    struct call_source *source =
        NEW(struct call_source, .source = {kind}, .loop = loop, .sink = sink, .agent = agent,
            .socket = socket, .kill_time_ns = kill_time_ns);
    source->input = loop_on_readable(loop, source->socket, (struct callback){take_input, source});
    watch_over(source, START_TIMEOUT_NS);
    return &source->source;
}

static void finish_source(struct source *base)
{
    struct call_source *source = CONTAINER_OF(base, struct call_source, source);
    source->is_finishing = true;
    shutdown(source->socket, SHUT_WR);
    if (source->input)
        await_end(source);
}

static void close_source(struct source *base)
{
    struct call_source *source = CONTAINER_OF(base, struct call_source, source);
    stop_listening(source);
    close_fd(&source->socket);
    child_await(source->agent, CLEANUP_TIMEOUT_NS);
    munmap(source->kill_time_ns, sizeof(int64_t));
    buffer_free(&source->bytes);
    event_reader_free(&source->reader);
    free(source);
}

#define CALL_SOURCE(label, ...)                                                                    \
    {                                                                                              \
        .name = (label), .open = open_source, .finish = finish_source, .close = close_source,      \
        __VA_ARGS__                                                                                \
    }

const struct source_kind bpf_source = CALL_SOURCE("bpf", .fallback = &tracefs_source);
const struct source_kind tracefs_source =
    CALL_SOURCE("tracefs", .fallback = &ptrace_source,
                .cost = "each call costs more, and some paths are cut or unknown");
const struct source_kind ptrace_source = CALL_SOURCE(
    "ptrace",
    .cost = "it stops the target twice for each call, some 30 times slower, and sees no disk I/O",
    .harm = "makes each call some 30 times slower, and can make a timer fire late");
