#include "libcore/instruments/waits/lock_check.h"

#include "libcore/instruments/waits/idle_waits.h"
#include "libcore/instruments/waits/runtime_waits.h"

/* A refresh waits for it. */
#define LOOK_CPU_NS (250 * MILLISECOND_NS)
#define READ_TIMEOUT_NS (50 * MILLISECOND_NS)

struct lock_check {
    struct wait_analysis *analysis;
    struct runtime_search runtimes;
};

void lock_check_free(struct lock_check *check)
{
    if (!check)
        return;
    runtime_search_free(&check->runtimes);
    wait_analysis_free(check->analysis);
    free(check);
}

struct lock_check *lock_check_begin(struct runtime_reader *reader, pid_t pid, pid_t tid)
{
    enum runtime_answer answer;
    if (!runtime_reader_open(reader, &(struct thread_facts){.pid = pid, .tid = tid},
                             time_limit_after(LOOK_CPU_NS), &answer) ||
        !reader->explains_waits) {
        runtime_reader_forget(reader, pid);
        return NULL;
    }
    struct wait_analysis *analysis = NEW(struct wait_analysis, .target.id.pid = pid);
    struct lock_check *check = NEW(struct lock_check, .analysis = analysis,
                                   .runtimes = {.analysis = analysis,
                                                .reader = reader,
                                                .total_ns = LOOK_CPU_NS,
                                                .process_ns = LOOK_CPU_NS});
    CLEANUP(search_free) struct search search = {.analysis = analysis, .files = reader->files};
    evidence_add_threads(&search, &(pid_list){.items = &pid, .count = 1});
    runtime_waits_read(&check->runtimes, 0);
    vec_each (waiter, &analysis->graph.waiters)
        if (waiter->facts.kind == WAIT_UNKNOWN && wait_is_futex_wait(&waiter->facts))
            idle_waits_recognize(&search, waiter);
    idle_waits_review_conditions(&analysis->graph, 0);
    return check;
}

bool lock_check_needs_second_look(const struct lock_check *check)
{
    return runtime_waits_need_second_look(&check->runtimes);
}

static bool is_futex_in_doubt(const struct waiter *waiter)
{
    const struct thread_facts *facts = &waiter->facts;
    if (facts->kind == WAIT_RUNTIME_LOCK)
        return waiter->is_uncertain;
    return facts->kind == WAIT_UNKNOWN && wait_is_futex_wait(facts) && !wait_has_timeout(facts);
}

bool lock_check_finish(struct lock_check *check, pid_list *stuck)
{
    struct wait_graph *graph = &check->analysis->graph;
    runtime_waits_look_again(&check->runtimes);
    runtime_waits_add_tasks(&check->runtimes);
    wait_graph_solve(graph, 0);
    vec_each (waiter, &graph->waiters)
        if (waiter->stuck && waiter->facts.kind == WAIT_RUNTIME_LOCK)
            vec_push(stuck, waiter->facts.tid);
    return !vec_any(waiter, &graph->waiters, is_futex_in_doubt(waiter));
}

/* The main thread names the process. */
static void add_some_threads(struct search *search, pid_t pid, const pid_list *tids)
{
    AUTO_VEC facts_list threads = {0};
    vec_push(&threads, (struct thread_facts){.pid = pid, .tid = pid});
    vec_each (tid, tids)
        if (*tid != pid)
            vec_push(&threads, (struct thread_facts){.pid = pid, .tid = *tid});
    thread_facts_read(search->files, &threads, true);
    evidence_add_waiters(search, &threads);
}

struct wait_analysis *lock_check_find_deadlocks(struct unwinder *unwinder, pid_t pid,
                                                const pid_list *tids)
{
    struct task_reader files = {.reader = {.timeout_ns = READ_TIMEOUT_NS, .is_optional = true},
                                .budget_ns = READ_TIMEOUT_NS,
                                .is_direct = true};
    struct runtime_reader reader = {.files = &files, .skips_tasks = true};
    struct wait_analysis *analysis = NEW(struct wait_analysis, .target.id.pid = pid);
    struct wait_graph *graph = &analysis->graph;
    CLEANUP(search_free) struct search search = {.analysis = analysis, .files = &files};
    CLEANUP(runtime_search_free)
    struct runtime_search runtimes = {.analysis = analysis,
                                      .reader = &reader,
                                      .total_ns = LOOK_CPU_NS,
                                      .process_ns = LOOK_CPU_NS};
    runtime_reader_borrow(&reader, unwinder);
    add_some_threads(&search, pid, tids);
    runtime_waits_read(&runtimes, 0);
    runtime_waits_look_again(&runtimes);
    runtime_reader_free(&reader);
    reader_close(&files.reader);
    /* A kernel that counts no turns gives 0. */
    vec_each (waiter, &graph->waiters)
        waiter->steady &= waiter->facts.turns && !waiter->moving;
    wait_graph_solve(graph, pid);
    if (graph->findings.count && !vec_any(finding, &graph->findings, !finding->deadlock))
        return analysis;
    wait_analysis_free(analysis);
    return NULL;
}
