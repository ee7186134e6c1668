#include "libcore/instruments/waits/runtime_waits.h"

#include <unistd.h>

#include "libcore/instruments/waits/evidence.h"
#include "libcore/linux/proc/procfs.h"

/* A thread that polls its lock may be found awake, and on a busy machine stays so for a while. */
#define PAUSE_NS (4 * MILLISECOND_NS)
enum { PAUSES_FOR_THREAD = 10, PAUSES_IN_LOOK = 40 };
/* No runtime polls a lock more often. A thread that runs more than that is getting somewhere. */
#define SHORTEST_POLL_NS (4 * MILLISECOND_NS)

struct runtime_process {
    pid_t pid;
    size_t first, end; /* of its threads among the waiters */
    int64_t read_ns;
    bool has_locks; /* a thread or a task waits for one */
    struct task_snapshot tasks;
};

#define each_thread(waiter, search, process)                                                       \
    for (struct waiter * (waiter) = (search)->analysis->graph.waiters.items + (process)->first;    \
         (waiter) < (search)->analysis->graph.waiters.items + (process)->end; (waiter)++)

void runtime_search_free(struct runtime_search *search)
{
    vec_each (process, &search->processes)
        task_snapshot_free(&process->tasks);
    vec_free(&search->processes);
}

static struct runtime_process process_at(const struct wait_graph *graph, size_t first)
{
    struct runtime_process process = {.pid = graph->waiters.items[first].facts.pid, .first = first};
    for (process.end = first; process.end < graph->waiters.count &&
                              graph->waiters.items[process.end].facts.pid == process.pid;)
        process.end++;
    return process;
}

/* The frames of a process that is stopped as a whole say nothing of why. */
static bool can_be_asked(const struct thread_facts *facts)
{
    return (facts->state == 'S' || facts->state == 'D' || facts->state == 'R') &&
           !facts->is_kernel && !facts->denied && !facts->unreadable && facts->pid != getpid();
}

static void set_answers(const struct runtime_search *search, const struct runtime_process *process,
                        enum runtime_answer answer)
{
    each_thread (waiter, search, process)
        if (!runtime_names_holder(&waiter->runtime))
            waiter->runtime.answer = answer;
}

static bool open_process(struct runtime_search *search, const struct runtime_process *process,
                         int64_t cpu_ns, enum runtime_answer *answer)
{
    struct time_limit limit = time_limit_after(cpu_ns);
    limit.cpu_ns = MIN(limit.cpu_ns, search->limit.cpu_ns);
    limit.wall_ns = MIN(limit.wall_ns, search->limit.wall_ns);
    *answer = search->reader->failure = ANSWER_NONE;
    search->reader->notice.size = 0;
    each_thread (waiter, search, process)
        if (can_be_asked(&waiter->facts))
            return runtime_reader_open(search->reader, &waiter->facts, limit, answer);
    return false;
}

static struct runtime_facts read_thread(const struct runtime_search *search,
                                        const struct thread_facts *facts)
{
    return can_be_asked(facts)
               ? runtime_reader_read_thread(search->reader, facts, &search->analysis->graph.texts)
               : (struct runtime_facts){0};
}

/* Reads the facts anew, and then asks. If `is_patient`, it waits a little for a running thread. */
static struct runtime_facts reread_thread(struct runtime_search *search, struct thread_facts *facts,
                                          bool is_patient)
{
    for (int pauses = 0;; pauses++, search->pauses++) {
        *facts = (struct thread_facts){.pid = facts->pid, .tid = facts->tid};
        thread_facts_read(search->reader->files, &(facts_list){.items = facts, .count = 1}, true);
        const bool is_last =
            !is_patient || pauses == PAUSES_FOR_THREAD || search->pauses >= PAUSES_IN_LOOK;
        if (is_last || facts->has_position || !can_be_asked(facts)) {
            const struct runtime_facts runtime = read_thread(search, facts);
            if (is_last || runtime.answer != ANSWER_UNREAD || search->reader->failure)
                return runtime;
        }
        usleep(PAUSE_NS / MICROSECOND_NS);
    }
}

/* The owners of one process's locks. */
struct owners {
    const struct runtime_search *search;
    const struct runtime_process *process;
    struct map tids;  /* of all its threads: from their ids in its PID namespace to ours */
    struct map found; /* by our ids */
};

static void list_tids(struct owners *owners)
{
    const pid_t pid = owners->process->pid;
    const bool has_inner_ids = proc_innermost_id(pid, pid) != pid;
    each_thread (waiter, owners->search, owners->process) {
        const pid_t tid = waiter->facts.tid;
        const pid_t inner_tid = has_inner_ids ? proc_innermost_id(pid, tid) : tid;
        map_put(&owners->tids, (uint64_t)inner_tid)->number = (uint64_t)tid;
    }
}

/* If it is no thread of the process, a negative id keeps it from being taken for another's. */
static pid_t add_owner(struct owners *owners, pid_t inner_tid)
{
    if (!owners->tids.count)
        list_tids(owners);
    const union map_value *tid = map_find(&owners->tids, (uint64_t)inner_tid);
    if (!tid)
        return inner_tid > 0 ? -inner_tid : inner_tid;
    map_put(&owners->found, tid->number);
    return (pid_t)tid->number;
}

/* What the kernel knows for sure, such as a mutex or a dead mount, stands. */
static void take_answer(struct waiter *waiter, struct runtime_facts runtime, struct owners *owners)
{
    const enum wait_kind kind = waiter->facts.kind;
    waiter->runtime = runtime;
    if (!runtime_names_holder(&runtime))
        return;
    if (kind != WAIT_UNKNOWN && kind != WAIT_IDLE && kind != WAIT_JOIN && kind != WAIT_RUNNING) {
        waiter->runtime = (struct runtime_facts){
            .answer = ANSWER_UNKNOWN, .thread_name = runtime.thread_name, .stack = runtime.stack};
        return;
    }
    waiter->facts.kind = runtime.answer == ANSWER_LOCK ? WAIT_RUNTIME_LOCK : WAIT_JOIN;
    waiter->is_lock_stuck = runtime.has_owner_ended;
    waiter->lacks_holder = !runtime.owner && !runtime.has_timeout;
    if (!runtime.owner)
        return;
    vec_push(&waiter->holders, (struct holder){.pid = waiter->facts.pid,
                                               .tid = add_owner(owners, runtime.owner),
                                               .guess = runtime.is_owner_inferred});
}

static void read_threads(struct runtime_search *search, struct runtime_process *process)
{
    struct owners owners = {.search = search, .process = process};
    each_thread (waiter, search, process) {
        struct runtime_facts runtime = read_thread(search, &waiter->facts);
        if (runtime.answer == ANSWER_UNREAD && !search->reader->failure)
            runtime = reread_thread(search, &waiter->facts, false);
        take_answer(waiter, runtime, &owners);
    }
    each_thread (waiter, search, process) {
        const bool was_awake =
            waiter->facts.kind == WAIT_RUNNING || waiter->runtime.answer == ANSWER_UNREAD;
        if (was_awake && map_find(&owners.found, (uint64_t)waiter->facts.tid))
            take_answer(waiter, reread_thread(search, &waiter->facts, true), &owners);
        process->has_locks |= waiter->facts.kind == WAIT_RUNTIME_LOCK;
    }
    map_free(&owners.tids);
    map_free(&owners.found);
}

static void add_notice(const struct runtime_search *search, const struct runtime_process *process)
{
    struct wait_analysis *analysis = search->analysis;
    AUTO_BUFFER struct buffer text = {0};
    if (!search->reader->notice.size)
        return;
    buffer_printf(&text, "Process %d (%s): %s.", process->pid,
                  analysis->graph.waiters.items[process->first].process_name,
                  buffer_text(&search->reader->notice));
    vec_push(&analysis->notices, intern_text(&analysis->graph.texts, buffer_text(&text)));
}

/* Threads that are idle say nothing of tasks that were not seen. */
static void read_process(struct runtime_search *search, struct runtime_process process)
{
    enum runtime_answer answer;
    if (open_process(search, &process, search->process_ns, &answer)) {
        read_threads(search, &process);
        if (!runtime_reader_list_tasks(search->reader, false, &search->analysis->graph.texts,
                                       &process.tasks))
            set_answers(search, &process, search->reader->failure);
    } else {
        set_answers(search, &process, answer);
    }
    add_notice(search, &process);
    process.read_ns = clock_now_ns();
    process.has_locks |= process.tasks.waits.count > 0;
    if (!process.has_locks)
        runtime_reader_forget(search->reader, process.pid);
    vec_push(&search->processes, process);
}

enum urgency { NOT_NEEDED, MAY_BE_IDLE, MAY_HAVE_LOCKS };

/* Every runtime has a thread on a futex while it waits for a lock. */
static enum urgency urgency_of(const struct runtime_search *search,
                               const struct runtime_process *process)
{
    enum urgency urgency = search->analysis->target.id.pid ? MAY_HAVE_LOCKS : NOT_NEEDED;
    each_thread (waiter, search, process)
        urgency = MAX(urgency, wait_is_futex_wait(&waiter->facts)   ? MAY_HAVE_LOCKS
                               : waiter->facts.kind == WAIT_UNKNOWN ? MAY_BE_IDLE
                                                                    : NOT_NEEDED);
    return urgency;
}

static void begin_look(struct runtime_search *search, int64_t cpu_ns)
{
    search->limit = time_limit_after(cpu_ns);
    search->pauses = 0;
}

void runtime_waits_read(struct runtime_search *search, size_t first)
{
    const struct wait_graph *graph = &search->analysis->graph;
    if (!first)
        begin_look(search, search->total_ns);
    for (enum urgency urgency = MAY_HAVE_LOCKS; urgency != NOT_NEEDED; urgency--) {
        for (size_t next = first; next < graph->waiters.count;) {
            const struct runtime_process process = process_at(graph, next);
            if (urgency_of(search, &process) == urgency)
                read_process(search, process);
            next = process.end;
        }
    }
}

bool runtime_waits_need_second_look(const struct runtime_search *search)
{
    return vec_any(process, &search->processes, process->has_locks);
}

/*
 * A lock can change hands while one of its waiters sleeps on, so the owner is read again too. That
 * also identifies the lock better than its address, which a garbage collector may change. A look
 * that finds the thread awake gets no stack.
 */
static bool is_same_wait(struct runtime_search *search, const struct runtime_process *process,
                         struct waiter *waiter)
{
    struct runtime_facts *then = &waiter->runtime;
    struct thread_facts facts = waiter->facts;
    const struct runtime_facts now = reread_thread(search, &facts, true);
    const uint64_t turns = facts.turns - waiter->facts.turns;
    waiter->moving = turns > 0 || now.owner != then->owner;
    waiter->has_new_owner = now.answer == then->answer && now.owner != then->owner;
    if (now.answer != then->answer || (!then->owner && now.lock_address != then->lock_address) ||
        now.owner != then->owner || now.has_owner_ended != then->has_owner_ended)
        return false;
    if (!then->stack.depth)
        then->stack = now.stack;
    return (!now.stack.depth || now.stack.frames == then->stack.frames) &&
           turns <= (uint64_t)((clock_now_ns() - process->read_ns) / SHORTEST_POLL_NS) &&
           (then->owner || !turns || wait_has_timeout(&facts));
}

/* It has more time than the first look, so that it gets as far. */
void runtime_waits_look_again(struct runtime_search *search)
{
    begin_look(search, 2 * search->total_ns);
    vec_each (process, &search->processes) {
        enum runtime_answer answer;
        if (!process->has_locks)
            continue;
        const bool is_open = open_process(search, process, 2 * search->process_ns, &answer);
        each_thread (waiter, search, process) {
            if (!runtime_names_holder(&waiter->runtime))
                continue;
            waiter->steady =
                is_open && !waiter->runtime.has_timeout && is_same_wait(search, process, waiter);
            waiter->waited_ns = MAX(waiter->waited_ns, clock_now_ns() - process->read_ns);
            if (search->reader->failure) {
                waiter->steady = waiter->moving = waiter->has_new_owner = false;
                waiter->lacks_holder = true;
            }
        }
    }
}

void runtime_waits_add_tasks(struct runtime_search *search)
{
    struct wait_graph *graph = &search->analysis->graph;
    vec_each (process, &search->processes) {
        CLEANUP(task_snapshot_free) struct task_snapshot tasks = {0};
        enum runtime_answer answer;
        const int64_t waited_ns = clock_now_ns() - process->read_ns;
        if (!process->tasks.waits.count)
            continue;
        if (open_process(search, process, 2 * search->process_ns, &answer))
            tasks.is_cut = !runtime_reader_list_tasks(search->reader, true, &graph->texts, &tasks);
        else
            tasks.is_cut = answer != ANSWER_NONE;
        task_locks_judge(graph, process->first, &process->tasks, &tasks, waited_ns);
    }
}

void runtime_waits_add_frames(struct runtime_search *search)
{
    struct wait_graph *graph = &search->analysis->graph;
    for (size_t next = 0; next < graph->waiters.count && graph->waiters.items[next].facts.tid;) {
        const struct runtime_process process = process_at(graph, next);
        enum runtime_answer answer;
        bool is_stuck = false;
        next = process.end;
        each_thread (waiter, search, &process)
            is_stuck |= waiter->stuck;
        if (!is_stuck || vec_any(asked, &search->processes, asked->pid == process.pid))
            continue;
        if (open_process(search, &process, search->process_ns, &answer)) {
            each_thread (waiter, search, &process) {
                const struct runtime_facts runtime = read_thread(search, &waiter->facts);
                waiter->runtime.thread_name = runtime.thread_name;
                waiter->runtime.stack = runtime.stack;
            }
        }
        runtime_reader_forget(search->reader, process.pid);
    }
}
