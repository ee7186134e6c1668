/* System calls by ptrace, which stops a thread as each begins and as it ends. */

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "libcore/instruments/syscalls/ptrace_thread.h"
#include "libcore/instruments/waits/public.h"
#include "libcore/linux/ptrace/conflict.h"
#include "libcore/process/process_walk.h"

#define HAND_OVER_TIMEOUT_NS SECOND_NS
#define RETRY_PERIOD_NS (50 * MILLISECOND_NS)
#define READER_TIMEOUT_NS (100 * MILLISECOND_NS)
#define FIRST_STOP_TIMEOUT_NS (300 * MILLISECOND_NS)

enum { MAX_PASSES = 16 };

/* A thread that waits at the entry of ptrace() for us to have let go of its target. */
struct waiting_tracer {
    pid_t tid, target;
    int64_t deadline_ns;
};

struct ptrace_tracer {
    struct tracer tracer;
    struct task_reader reader;
    struct stopper stopper;
    struct map threads;  /* by tid */
    pid_list unfinished; /* processes that have deferred threads */
    uint64_t attached;   /* how many threads ever were */
    bool met_exec;       /* in this pass over a process */
    struct usage_sums exited;
    int64_t retried_ns;
    VEC(struct waiting_tracer) waiting_tracers;
};

static struct ptrace_tracer *self_of(struct tracer *tracer)
{
    return CONTAINER_OF(tracer, struct ptrace_tracer, tracer);
}

static void change_code(const struct ptrace_tracer *self, int kind, pid_t pid)
{
    if (self->tracer.plan->stacks)
        self->tracer.sink.code(self->tracer.sink.context,
                               &(struct code_change){.kind = kind, .pid = pid});
}

static void remove_thread(struct ptrace_tracer *self, pid_t tid)
{
    ptrace_thread_free(map_get(&self->threads, (uint64_t)tid));
    map_remove(&self->threads, (uint64_t)tid);
}

static struct ptrace_thread *add_thread(struct ptrace_tracer *self, pid_t pid, pid_t tid,
                                        bool is_new)
{
    return map_put(&self->threads, (uint64_t)tid)->pointer =
               ptrace_thread_new(self->tracer.plan, pid, tid, is_new);
}

static bool is_counted(const struct ptrace_tracer *self, const struct ptrace_thread *thread)
{
    const struct raw_thread *raw = &thread->thread;
    return self->tracer.plan->totals && !thread->awaits_exec &&
           !scope_excludes(&self->tracer.plan->scope, raw->pid, raw->process_name);
}

/* The thread that execs takes the main one's id, and the others are gone. */
static void take_exec(struct ptrace_tracer *self, pid_t pid, pid_t former)
{
    struct ptrace_thread *thread = map_get(&self->threads, (uint64_t)former);
    if (thread && former != pid) {
        map_remove(&self->threads, (uint64_t)former);
        remove_thread(self, pid);
        map_put(&self->threads, (uint64_t)pid)->pointer = thread;
        thread->thread.tid = pid;
        close_fd(&thread->schedule_fd);
    }
    if (thread)
        thread->has_executed = true;
}

static void note_side_effects(struct ptrace_tracer *self, struct ptrace_thread *thread)
{
    const struct raw_thread *raw = &thread->thread;
    const struct syscall *call = syscall_find(raw->id);
    const int protection = syscall_argument(call, 'P');
    if (thread->has_executed || (protection >= 0 && raw->arguments[protection] & PROT_EXEC))
        change_code(self, CODE_UNKNOWN, raw->pid);
    const bool is_renamed = raw->arguments[0] == PR_SET_NAME && syscall_is(call, "prctl");
    if (thread->has_executed || is_renamed)
        ptrace_thread_read_names(thread);
    thread->has_executed = false;
    if (!is_renamed || raw->tid != raw->pid)
        return;
    map_each (slot, &self->threads) {
        struct raw_thread *other = &((struct ptrace_thread *)slot->value.pointer)->thread;
        if (other->pid == raw->pid && other != raw)
            memcpy(other->process_name, raw->process_name, sizeof raw->process_name);
    }
}

static void forget_thread(struct ptrace_tracer *self, const struct ptrace_thread *thread)
{
    if (is_counted(self, thread))
        ptrace_thread_add_usage(thread, &self->exited);
    remove_thread(self, thread->thread.tid);
}

static void release_for_conflict(struct ptrace_tracer *self, pid_t tid,
                                 const struct conflict *conflict)
{
    const struct ptrace_thread *thread = map_get(&self->threads, (uint64_t)tid);
    AUTO_VEC pid_list tids = {0};
    const pid_t pid = thread->thread.pid;
    event_notify(self->tracer.sink.notices, "process %d is not traced from here on, since %s; %s",
                 pid, conflict->reason,
                 geteuid() ? "run with sudo to trace it" : "BPF or tracefs can trace it");
    map_each (slot, &self->threads)
        if (((const struct ptrace_thread *)slot->value.pointer)->thread.pid == pid)
            vec_push(&tids, (pid_t)slot->key);
    vec_each (other, &tids) {
        forget_thread(self, map_get(&self->threads, (uint64_t)*other));
        (conflict->is_for_tracer ? stopper_hand_over : stopper_release)(&self->stopper, *other);
    }
}

/* Returns whether it has let go of the thread, or keeps it stopped. */
static bool yield_to_conflict(struct ptrace_tracer *self, const struct stop *stop)
{
    struct conflict conflict;
    if (!conflict_find(&self->stopper, stop, &conflict) ||
        !map_find(&self->threads, (uint64_t)conflict.tid))
        return false;
    release_for_conflict(self, conflict.tid, &conflict);
    if (map_find(&self->threads, (uint64_t)stop->tid))
        vec_push(&self->waiting_tracers,
                 (struct waiting_tracer){.tid = stop->tid,
                                         .target = conflict.tid,
                                         .deadline_ns = clock_now_ns() + HAND_OVER_TIMEOUT_NS});
    return true;
}

static void resume_waiting_tracers(struct ptrace_tracer *self)
{
    for (size_t i = self->waiting_tracers.count; i-- > 0;) {
        const struct waiting_tracer waiter = self->waiting_tracers.items[i];
        if (!stopper_traces(&self->stopper, waiter.target) || clock_now_ns() > waiter.deadline_ns) {
            stopper_resume(&self->stopper, waiter.tid);
            vec_remove(&self->waiting_tracers, i);
        }
    }
}

/*
 * The thread goes on before its call is decoded, unless a language runtime's frames are to be read
 * from its memory. It cannot get past its next call meanwhile.
 */
static void take_exit(struct ptrace_tracer *self, struct ptrace_thread *thread,
                      const struct stop *stop)
{
    struct raw_call call;
    const bool has_call = ptrace_thread_exit(thread, self->tracer.plan, stop->result, &call);
    struct conflict conflict;
    const bool has_conflict = conflict_find(&self->stopper, stop, &conflict);
    const struct trace_sink *sink = &self->tracer.sink;
    call.is_thread_there = has_call && call.registers && sink->has_runtime(sink->context, call.pid);
    if (!has_conflict && !call.is_thread_there)
        stopper_resume(&self->stopper, stop->tid);
    if (has_call)
        sink->call(sink->context, &call);
    if (!has_conflict && call.is_thread_there)
        stopper_resume(&self->stopper, stop->tid);
    note_side_effects(self, thread);
    if (has_conflict)
        release_for_conflict(self, stop->tid, &conflict);
}

/* A thread that one of ours has started makes itself known by stopping. */
static struct ptrace_thread *find_thread(struct ptrace_tracer *self, pid_t tid)
{
    struct ptrace_thread *thread = map_get(&self->threads, (uint64_t)tid);
    struct task_stat stat;
    if (thread || !proc_read_status(tid, 0, &stat))
        return thread;
    if (stat.id.pid == tid)
        change_code(self, CODE_UNKNOWN, tid);
    return add_thread(self, stat.id.pid, tid, true);
}

static void take_stop(void *context, const struct stop *stop)
{
    struct ptrace_tracer *self = context;
    if (stop->kind == STOP_EXEC)
        take_exec(self, stop->tid, stop->former_tid);
    struct ptrace_thread *thread = stop->kind == STOP_GONE ? NULL : find_thread(self, stop->tid);
    if (thread) {
        thread->stops += stop->count;
        thread->is_deferred = false;
    }
    if (stop->kind == STOP_GONE) {
        change_code(self, CODE_GONE, stop->tid);
        remove_thread(self, stop->tid);
    } else if (thread && stop->kind == STOP_CALL_EXIT) {
        take_exit(self, thread, stop);
        return;
    } else if (thread && stop->kind == STOP_CALL_ENTRY) {
        if (yield_to_conflict(self, stop))
            return;
        ptrace_thread_enter(thread, self->tracer.plan, &self->stopper, stop);
    } else if (thread && stop->kind == STOP_FIRST) {
        thread->thread.in_call = stop->resumes_call;
        thread->thread.id = stop->call.id;
        memcpy(thread->thread.arguments, stop->call.arguments, sizeof stop->call.arguments);
    } else if (thread && stop->kind == STOP_THREAD_EXIT) {
        forget_thread(self, thread);
    }
    stopper_resume(&self->stopper, stop->tid);
}

static void take_stops(struct ptrace_tracer *self, int64_t until_ns)
{
    stopper_serve(&self->stopper, (struct stop_handler){take_stop, self}, until_ns);
    resume_waiting_tracers(self);
    if (self->stopper.has_restarted_blindly)
        event_notify(
            self->tracer.sink.notices,
            "a signal that the target ignores has ended a call whose timeout we "
            "cannot read, so that may have begun again, or failed with EINTR; BPF disturbs no "
            "call");
    if (self->stopper.has_shortened_batch)
        event_notify(self->tracer.sink.notices,
                     "a signal has woken a wait for several io_uring completions, "
                     "which may have returned with fewer; BPF disturbs no call");
    self->stopper.has_restarted_blindly = self->stopper.has_shortened_batch = false;
}

static void try_later(struct ptrace_tracer *self, pid_t pid)
{
    if (!pid_list_has(&self->unfinished, pid))
        vec_push(&self->unfinished, pid);
}

static void defer(struct ptrace_tracer *self, struct ptrace_thread *thread,
                  const struct thread_facts *facts)
{
    struct raw_thread *raw = &thread->thread;
    const bool is_same_call = raw->in_call && raw->id.number == facts->position.number &&
                              raw->arguments[0] == facts->position.arguments[0];
    raw->calls += raw->in_call && !is_same_call;
    raw_thread_set_position(raw, facts->has_position ? &facts->position : NULL);
    try_later(self, raw->pid);

    event_notify(self->tracer.sink.notices,
                 "a thread of process %d is in a wait that ptrace would disturb, and is "
                 "traced only once it has moved on",
                 raw->pid);
}

static bool is_attached(const struct ptrace_tracer *self, pid_t tid)
{
    const struct ptrace_thread *thread = map_get(&self->threads, (uint64_t)tid);
    return thread && !thread->is_deferred;
}

/* False if we may not. One that we trace already was started by another of ours. */
static bool attach_thread(struct ptrace_tracer *self, const struct thread_facts *facts,
                          bool launched, struct error *error)
{
    struct ptrace_thread *thread = map_get(&self->threads, (uint64_t)facts->tid);
    if (thread && !thread->is_deferred)
        return true;
    thread = thread ?: add_thread(self, facts->pid, facts->tid, false);
    thread->awaits_exec = launched;
    if (!facts->denied && thread_may_hang(facts)) {
        defer(self, thread, facts);
        return true;
    }
    if (stopper_attach(&self->stopper, facts->tid, ROLE_FOLLOW)) {
        raw_thread_set_position(&thread->thread, facts->has_position ? &facts->position : NULL);
        thread->is_deferred = false;
        self->attached++;
        return true;
    }
    if (errno == EAGAIN) {
        self->met_exec = true;
        try_later(self, facts->pid);
        return true;
    }
    struct task_stat stat;
    stopper_fail_attach(facts->pid, facts->tid, error);
    remove_thread(self, facts->tid);
    return error->kind == ERROR_GONE ||
           (proc_read_status(facts->tid, 0, &stat) && stat.tracer == getpid());
}

/* Until no more turn up, since one that is not traced yet can start another. */
static bool attach_process(struct ptrace_tracer *self, pid_t pid, bool launched,
                           struct error *error)
{
    bool allowed = true;
    for (size_t pass = 0; allowed && pass < MAX_PASSES; pass++) {
        const uint64_t attached = self->attached;
        self->met_exec = false;
        AUTO_VEC facts_list threads = {0};
        thread_facts_list(&threads, pid);
        vec_filter(facts, &threads, !is_attached(self, facts->tid));
        self->reader.budget_ns = READER_TIMEOUT_NS;
        thread_facts_read(&self->reader, &threads, true);
        /* The main thread comes last, since from then on an ignored signal can wake any other. */
        for (size_t i = threads.count; i-- > 0 && allowed && !self->met_exec;) {
            allowed = attach_thread(self, &threads.items[i], launched, error);
            take_stops(self, 0);
        }
        if (self->attached == attached && !self->met_exec)
            break;
    }
    return allowed;
}

static bool follow(struct tracer *tracer, pid_t pid, bool launched, struct error *error)
{
    char name[TASK_NAME_SIZE];
    proc_read_name(pid, 0, name);
    return (!launched && scope_excludes(&tracer->plan->scope, pid, name)) ||
           attach_process(self_of(tracer), pid, launched, error);
}

static bool commit(struct tracer *tracer, UNUSED struct error *error)
{
    struct ptrace_tracer *self = self_of(tracer);
    const int64_t deadline_ns = clock_now_ns() + FIRST_STOP_TIMEOUT_NS;
    while (self->stopper.awaited && clock_now_ns() < deadline_ns)
        take_stops(self, deadline_ns);
    return true;
}

/* A thread may have started others between leaving its wait and being attached. */
static void attach_late(struct ptrace_tracer *self, pid_t pid)
{
    AUTO_WALK struct process_walk walk = {0};
    vec_each (ours, &self->tracer.plan->ours)
        process_walk_exclude(&walk, *ours);
    process_walk_add(&walk, pid);
    while ((pid = process_walk_next(&walk))) {
        const uint64_t attached = self->attached;
        follow(&self->tracer, pid, false, &(struct error){0});
        if (self->attached == attached)
            process_walk_prune(&walk);
        else
            change_code(self, CODE_UNKNOWN, pid);
    }
}

static void retry_deferred(struct ptrace_tracer *self)
{
    AUTO_VEC pid_list pids = self->unfinished;
    AUTO_VEC pid_list gone = {0};
    self->unfinished = (pid_list){0};
    vec_each (pid, &pids)
        attach_late(self, *pid);
    map_each (slot, &self->threads) {
        const struct ptrace_thread *thread = slot->value.pointer;
        if (thread->is_deferred && tgkill(thread->thread.pid, thread->thread.tid, 0) < 0)
            vec_push(&gone, thread->thread.tid);
    }
    vec_each (tid, &gone)
        remove_thread(self, *tid);
    self->retried_ns = clock_now_ns();
}

static bool work(struct tracer *tracer, int64_t until_ns)
{
    struct ptrace_tracer *self = self_of(tracer);
    if (self->stopper.is_ending) {
        take_stops(self, 0);
        return false;
    }
    if (self->unfinished.count && clock_now_ns() > self->retried_ns + RETRY_PERIOD_NS)
        retry_deferred(self);
    do
        take_stops(self, until_ns);
    while (clock_now_ns() < until_ns);
    return true;
}

static void list_threads(struct tracer *tracer, raw_thread_list *threads, struct usage_sums *sums)
{
    const struct ptrace_tracer *self = self_of(tracer);
    if (sums)
        *sums = self->exited;
    map_each (slot, &self->threads) {
        struct ptrace_thread *thread = slot->value.pointer;
        if (sums && is_counted(self, thread)) {
            ptrace_thread_read_names(thread);
            ptrace_thread_add_usage(thread, sums);
        }
        if (!thread->awaits_exec)
            vec_push(threads, thread->thread);
    }
}

static bool describe(struct tracer *tracer, pid_t tid, struct raw_call *call)
{
    struct ptrace_thread *thread = map_get(&self_of(tracer)->threads, (uint64_t)tid);
    if (tracer->plan->totals || !thread || !thread->has_entry)
        return false;
    ptrace_thread_describe(thread, 0, call);
    return true;
}

static void stop(struct tracer *tracer)
{
    self_of(tracer)->stopper.is_ending = true;
}

static void close_tracer(struct tracer *tracer)
{
    struct ptrace_tracer *self = self_of(tracer);
    reader_close(&self->reader.reader);
    stopper_exit(&self->stopper);
}

static bool check(const struct trace_plan *plan, struct error *error)
{
    return !plan->scope.everything ||
           fail(error, ERROR_DENIED,
                "tracing the whole system needs BPF or tracefs; run with sudo, or name a process");
}

static struct tracer *open_tracer(const struct trace_plan *plan, struct trace_sink sink,
                                  UNUSED struct error *error)
{
    if (!plan->totals && plan->wanted[TABLE_DISK][DISK_READ] &&
        !memchr(plan->wanted[TABLE_NATIVE], true, SYSCALL_NUMBERS))
        event_notify(sink.notices,
                     "disk I/O is missing: ptrace cannot see it; as root, BPF and tracefs can");
    return &NEW(struct ptrace_tracer,
                .tracer = {.kind = &ptrace_tracer, .plan = plan, .sink = sink},
                .reader.reader.timeout_ns = READER_TIMEOUT_NS)
                ->tracer;
}

const struct tracer_kind ptrace_tracer = {
    .check = check,
    .open = open_tracer,
    .follow = follow,
    .commit = commit,
    .work = work,
    .list_threads = list_threads,
    .describe = describe,
    .stop = stop,
    .close = close_tracer,
};
