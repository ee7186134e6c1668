#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/instruments/waits/evidence.h"
#include "libcore/instruments/waits/idle_waits.h"
#include "libcore/instruments/waits/model/wait_kinds.h"
#include "libcore/instruments/waits/runtime_waits.h"
#include "libcore/linux/proc/cgroup.h"
#include "libcore/process/target.h"

#define BETWEEN_LOOKS_NS (300 * MILLISECOND_NS)
#define READ_TIMEOUT_NS (50 * MILLISECOND_NS)
#define BLOCKED_TIME_BUDGET_NS SECOND_NS
/* CPU time for the first look at runtimes. On a whole machine, no process may use it all. */
#define TARGET_RUNTIMES_NS SECOND_NS
#define MACHINE_RUNTIMES_NS (500 * MILLISECOND_NS)
#define ONE_OF_MANY_RUNTIMES_NS (250 * MILLISECOND_NS)

/* A wait that an earlier wait analysis saw. */
struct seen_wait {
    enum wait_kind kind;
    uint64_t turns;
    int64_t since_ns;
};

struct wait_analyzer {
    struct process_label target;
    struct task_reader files;
    struct map seen_waits; /* by tid */
};

void wait_analysis_free(void *pointer)
{
    struct wait_analysis *analysis = pointer;
    if (!analysis)
        return;
    wait_graph_free(&analysis->graph);
    vec_free(&analysis->notices);
    free(analysis);
}

/* Adds the threads of these processes to the graph, with their evidence. */
static void examine(struct search *search, struct runtime_search *runtimes, const pid_list *pids)
{
    struct wait_graph *graph = &search->analysis->graph;
    const size_t first = graph->waiters.count;
    evidence_add_threads(search, pids);
    runtime_waits_read(runtimes, first);
    evidence_read_stacks(search, first);
    for (size_t i = first; i < graph->waiters.count; i++)
        evidence_gather(search, &graph->waiters.items[i]);
    idle_waits_review_conditions(graph, first);
}

/* From one process outwards, to all that it waits for. */
static void examine_from(struct search *search, struct runtime_search *runtimes, pid_t target)
{
    const struct wait_graph *graph = &search->analysis->graph;
    AUTO_MAP struct map seen = {0};
    AUTO_VEC pid_list pids = {0};
    map_put(&seen, (uint64_t)target)->number = true;
    vec_push(&pids, target);
    for (size_t next = 0; pids.count;) {
        examine(search, runtimes, &pids);
        pids.count = 0;
        for (; next < graph->waiters.count; next++)
            vec_each (holder, &graph->waiters.items[next].holders)
                if (!map_put(&seen, (uint64_t)holder->pid)->number++)
                    vec_push(&pids, holder->pid);
    }
}

static void examine_all(struct search *search, struct runtime_search *runtimes)
{
    AUTO_VEC pid_list pids = {0};
    proc_list("/proc", &pids);
    search->analysis->lacks_details |= access("/proc/1/stat", R_OK) < 0;
    examine(search, runtimes, &pids);
}

static bool is_waiting(const struct waiter *waiter)
{
    return !wait_is_running_or_idle(waiter->facts.kind) || waiter->holders.count ||
           waiter->waker == WAKER_PEER;
}

static void note_seen(struct wait_analyzer *analyzer, struct map *seen_waits, struct waiter *waiter,
                      int64_t first_look_ns)
{
    const struct thread_facts *facts = &waiter->facts;
    const struct seen_wait *earlier = map_get(&analyzer->seen_waits, (uint64_t)facts->tid);
    const bool continues = earlier && earlier->kind == facts->kind &&
                           (earlier->turns == facts->turns || waiter->moving);
    const int64_t since_ns = continues ? earlier->since_ns : first_look_ns;
    waiter->waited_ns = clock_now_ns() - since_ns;
    map_put(seen_waits, (uint64_t)facts->tid)->pointer =
        NEW(struct seen_wait, .kind = facts->kind, .turns = facts->turns, .since_ns = since_ns);
}

static void look_again(struct wait_analyzer *analyzer, struct wait_graph *graph,
                       int64_t first_look_ns)
{
    AUTO_VEC facts_list threads = {0};
    vec_each (waiter, &graph->waiters)
        if (is_waiting(waiter))
            vec_push(&threads,
                     (struct thread_facts){.pid = waiter->facts.pid, .tid = waiter->facts.tid});
    thread_facts_read(&analyzer->files, &threads, true);

    struct map seen_waits = {0};
    size_t next = 0;
    vec_each (waiter, &graph->waiters) {
        if (!is_waiting(waiter) || next == threads.count)
            continue;
        const struct thread_facts *now = &threads.items[next++], *then = &waiter->facts;
        const bool is_same_wait =
            now->state == then->state && strcmp(now->wait_channel, then->wait_channel) == 0;
        waiter->moving = now->turns != then->turns;
        waiter->steady = is_same_wait && then->kind != WAIT_IDLE &&
                         (!waiter->moving || wait_retries(then->kind) ||
                          (then->kind == WAIT_DISK && analyzer->target.id.pid));
        if (waiter->steady)
            note_seen(analyzer, &seen_waits, waiter, first_look_ns);
    }
    map_free_with(&analyzer->seen_waits, free);
    analyzer->seen_waits = seen_waits;
}

/* The CPU time of those who could empty its pipe. */
static uint64_t readers_cpu_ns(const struct waiter *waiter)
{
    if (waiter->facts.kind != WAIT_PIPE_FULL)
        return 0;
    return vec_sum(holder, &waiter->holders, (uint64_t)MAX(proc_cpu_ns(holder->pid), 0));
}

/*
 * A healthy writer can wait for seconds on a pipe whose reader is slow. So if the reader has run,
 * the writer counts as stuck only after SLOW_PIPE_NS, or if the user asked about one process.
 */
static void wait_and_look_again(struct wait_analyzer *analyzer, struct wait_graph *graph,
                                int64_t first_look_ns)
{
    const struct timespec pause = clock_timespec(BETWEEN_LOOKS_NS);
    AUTO_FREE uint64_t *before = alloc_zeroed(graph->waiters.count, sizeof *before);
    for (size_t i = 0; i < graph->waiters.count; i++)
        before[i] = readers_cpu_ns(&graph->waiters.items[i]);
    nanosleep(&pause, NULL);
    look_again(analyzer, graph, first_look_ns);
    for (size_t i = 0; i < graph->waiters.count; i++) {
        struct waiter *waiter = &graph->waiters.items[i];
        /* Our own main thread waits for this wait analysis. */
        waiter->moving |= waiter->facts.pid == getpid();
        waiter->may_be_slow = readers_cpu_ns(waiter) != before[i];
        waiter->steady &=
            !waiter->may_be_slow || analyzer->target.id.pid || waiter->waited_ns >= SLOW_PIPE_NS;
    }
}

static void explain_absence(struct wait_analysis *analysis)
{
    const struct process_label *target = &analysis->target;
    struct task_stat stat;
    if (proc_read_status(target->id.pid, 0, &stat) && task_is_dead(&stat))
        process_fail_zombie(&stat, &analysis->error);
    else
        process_fail_gone(target, &analysis->error);
}

/* A frozen or throttled thread may look idle or running: only its cgroup tells. */
static void apply_cgroup_states(struct wait_graph *graph, const struct process_label *target,
                                const struct cgroup_state *at_first, int64_t first_look_ns)
{
    struct cgroup_state state = {0};
    pid_t state_pid = 0;
    vec_each (waiter, &graph->waiters) {
        struct thread_facts *facts = &waiter->facts;
        const bool is_target = facts->pid == target->id.pid;
        if (!is_target && facts->kind != WAIT_FROZEN && facts->kind != WAIT_MEMORY_LIMIT &&
            facts->kind != WAIT_KERNEL)
            continue;
        if (state_pid != facts->pid)
            state = cgroup_read_state(state_pid = facts->pid);
        const bool throttled = is_target && facts->kind == WAIT_RUNNING &&
                               state.throttled_periods > at_first->throttled_periods;
        if (state.frozen || throttled) {
            facts->kind = state.frozen ? WAIT_FROZEN : WAIT_CPU_LIMIT;
            waiter->holders.count = 0;
            waiter->mount = NULL;
            waiter->steady = true;
            waiter->moving = throttled;
            waiter->waited_ns = MAX(waiter->waited_ns, clock_now_ns() - first_look_ns);
        }
        if (*state.path && (state.frozen || throttled || facts->kind == WAIT_MEMORY_LIMIT))
            waiter->cgroup = intern_text(&graph->texts, state.path);
    }
}

/* Without a helper, what was found to be stuck still is, but nothing can be called not stuck. */
static void check_helper(struct wait_analysis *analysis, struct reader *reader)
{
    if (reader->start_errno && !vec_any(finding, &analysis->graph.findings, finding->stuck))
        shortage_fail_start("a helper process", reader->start_errno, &analysis->error);
    reader->start_errno = 0;
}

static void analyze(struct wait_analyzer *analyzer, struct search *search)
{
    const pid_t target = analyzer->target.id.pid;
    struct wait_graph *graph = &search->analysis->graph;
    CLEANUP(runtime_reader_free) struct runtime_reader reader = {.files = search->files};
    CLEANUP(runtime_search_free)
    struct runtime_search runtimes = {.analysis = search->analysis,
                                      .reader = &reader,
                                      .total_ns = target ? TARGET_RUNTIMES_NS : MACHINE_RUNTIMES_NS,
                                      .process_ns =
                                          target ? TARGET_RUNTIMES_NS : ONE_OF_MANY_RUNTIMES_NS};
    const struct cgroup_state cgroup =
        target ? cgroup_read_state(target) : (struct cgroup_state){0};
    if (target)
        examine_from(search, &runtimes, target);
    else
        examine_all(search, &runtimes);
    evidence_link_mmap_locks(search);

    const int64_t first_look_ns = clock_now_ns();
    wait_and_look_again(analyzer, graph, first_look_ns);
    runtime_waits_look_again(&runtimes);
    apply_cgroup_states(graph, &analyzer->target, &cgroup, first_look_ns);
    runtime_waits_add_tasks(&runtimes);
    wait_graph_solve(graph, target);
    runtime_waits_add_frames(&runtimes);
}

static void *perform(void *state, UNUSED const void *request)
{
    SHORTAGE_SCOPE(shortage);
    struct wait_analyzer *analyzer = state;
    const pid_t target = analyzer->target.id.pid;
    struct wait_analysis *analysis = NEW(struct wait_analysis, .target = analyzer->target,
                                         .time_ns = clock_read_ns(CLOCK_REALTIME));
    CLEANUP(search_free) struct search search = {.analysis = analysis, .files = &analyzer->files};
    analyzer->files.budget_ns = BLOCKED_TIME_BUDGET_NS;
    analyze(analyzer, &search);

    if (target && !analysis->graph.findings.count)
        explain_absence(analysis);
    analysis->lacks_details |= search.index.was_denied;
    analysis->lacks_helper = analyzer->files.lacks_helper;
    check_helper(analysis, &analyzer->files.reader);
    if (shortage.error.kind)
        analysis->error = shortage.error;
    return analysis;
}

static void free_analyzer(void *state)
{
    struct wait_analyzer *analyzer = state;
    reader_close(&analyzer->files.reader);
    map_free_with(&analyzer->seen_waits, free);
    free(analyzer);
}

struct job *wait_analyzer_start(struct loop *loop, const struct process_label *target,
                                void (*receive)(void *owner, void *analysis), void *owner)
{
    static const struct job_kind kind = {perform, free_analyzer, wait_analysis_free};
    struct wait_analyzer *analyzer =
        NEW(struct wait_analyzer, .target = *target,
            .files.reader = {.timeout_ns = READ_TIMEOUT_NS, .is_optional = true});
    return job_start(loop, &kind, analyzer, receive, owner);
}
