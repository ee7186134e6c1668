#include "libcore/instruments/waits/model/wait_graph.h"

#include <assert.h>

#include "libcore/base/vec_index.h"
#include "libcore/instruments/waits/model/wait_kinds.h"

/* Where following a waiter leads. */
struct chain {
    const struct waiter *root; /* the last of the chain, or the first of the cycle's members */
    unsigned distance, cycle_length;
    bool on_path, guess, wanted, is_descendant;
};

void wait_graph_free(struct wait_graph *graph)
{
    vec_each (waiter, &graph->waiters)
        vec_free(&waiter->holders);
    vec_each (finding, &graph->findings) {
        vec_each (group, &finding->groups)
            vec_free(&group->members);
        vec_free(&finding->groups);
    }
    vec_free(&graph->waiters);
    vec_free(&graph->findings);
    intern_free(&graph->texts);
}

bool waiter_is_stuck_itself(const struct waiter *waiter)
{
    const enum wait_kind kind = waiter->facts.kind;
    return waiter->steady &&
           (kind == WAIT_RUNTIME_LOCK ? waiter->is_lock_stuck : wait_can_be_stuck(kind));
}

struct program_stack wait_group_stack(const struct wait_group *group)
{
    const struct program_stack stack = group->members.items[0]->runtime.stack;
    return vec_any(member, &group->members, (*member)->runtime.stack.frames != stack.frames)
               ? (struct program_stack){0}
               : stack;
}

/* Which thread represents a process: a stuck one, else a running one, else the first. */
static int weight_of(const struct waiter *waiter)
{
    return waiter_is_stuck_itself(waiter) ? 2 : waiter->facts.kind == WAIT_RUNNING;
}

static void resolve_holders(struct wait_graph *graph)
{
    AUTO_MAP struct map threads = {0};
    AUTO_MAP struct map processes = {0};
    vec_each (waiter, &graph->waiters) {
        if (!thread_is_alive(&waiter->facts))
            continue;
        map_put(&threads, (uint64_t)waiter->facts.tid)->pointer = waiter;
        union map_value *representative = map_put(&processes, (uint64_t)waiter->facts.pid);
        if (!representative->pointer || weight_of(waiter) > weight_of(representative->pointer))
            representative->pointer = waiter;
    }
    vec_each (waiter, &graph->waiters)
        vec_each (holder, &waiter->holders)
            holder->waiter = holder->tid ? map_get(&threads, (uint64_t)holder->tid)
                                         : map_get(&processes, (uint64_t)holder->pid);
}

/* One idle thread says nothing of whether the rest of its process could act. */
static bool is_stuck_holder(const struct waiter *waiting, const struct holder *holder)
{
    const struct waiter *waiter = holder->waiter;
    /* A tracer in wait() is not held up by the child that it has stopped itself. */
    if (waiter && waiting->facts.kind == WAIT_CHILD && waiter->facts.kind == WAIT_TRACED &&
        waiter->holders.count && waiter->holders.items[0].pid == waiting->facts.pid)
        return false;
    return waiter && waiter->stuck &&
           (holder->tid || waiter->process_threads == 1 || waiter_is_stuck_itself(waiter));
}

/*
 * A wait for a child or for input is stuck only if everyone who could end it is. That is assumed at
 * first and withdrawn where it fails, which keeps those that wait for each other.
 */
static void mark_stuck(struct wait_graph *graph)
{
    vec_each (waiter, &graph->waiters)
        waiter->stuck =
            waiter_is_stuck_itself(waiter) ||
            (waiter->steady && waiter->holders.count && waiter->facts.kind != WAIT_UNKNOWN);
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = graph->waiters.count; i-- > 0;) {
            struct waiter *waiter = &graph->waiters.items[i];
            if (waiter->stuck && !waiter_is_stuck_itself(waiter) &&
                vec_any(holder, &waiter->holders, !is_stuck_holder(waiter, holder))) {
                waiter->stuck = false;
                changed = true;
            }
        }
    }
}

/* A thread whose lock has a stuck owner can stand for its process, as one on a mutex can. */
static bool mark_stuck_locks(struct wait_graph *graph)
{
    bool any = false;
    vec_each (waiter, &graph->waiters)
        if (waiter->facts.kind == WAIT_RUNTIME_LOCK && waiter->stuck)
            waiter->is_lock_stuck = any = true;
    return any;
}

static void link_stuck(struct wait_graph *graph)
{
    vec_each (waiter, &graph->waiters)
        vec_each (holder, &waiter->holders)
            if (waiter->stuck && !waiter->next && is_stuck_holder(waiter, holder) &&
                (!holder->guess || waiter->holders.count == 1))
                waiter->next = holder;
}

/* A runtime may wake a thread that waits for a lock, only for it to try again. */
static bool makes_progress(const struct waiter *waiter)
{
    return waiter->moving && !(waiter->steady && waiter->facts.kind == WAIT_RUNTIME_LOCK);
}

static bool is_suspect(const struct waiter *waiter)
{
    return waiter->stuck || waiter->is_uncertain;
}

/*
 * One healthy holder can end a wait for a child or a pipe. An idle thread may be waiting for the
 * reply of any one of its peers. `suspect_pids` has the processes with a thread stuck or in doubt.
 */
static bool inherits_uncertainty(const struct waiter *waiter, const struct map *suspect_pids)
{
    size_t count = 0;
    vec_each (holder, &waiter->holders)
        count +=
            !holder->waiter || (holder->tid ? is_suspect(holder->waiter)
                                            : map_find(suspect_pids, (uint64_t)holder->pid) != 0);
    return count && (waiter->facts.kind == WAIT_IDLE || count == waiter->holders.count);
}

/* Whether it stays asleep until another process acts, or its own other threads. */
static bool needs_peer(const struct waiter *waiter)
{
    const enum wait_kind kind = waiter->facts.kind;
    if (kind == WAIT_IDLE)
        return !waiter->moving && waiter->waker == WAKER_PEER;
    return waiter->steady && (kind == WAIT_CHILD || waiter->waker == WAKER_PEER);
}

static bool can_act_alone(const struct waiter *waiter)
{
    return waiter->moving || (waiter->facts.kind == WAIT_IDLE ? waiter->waker == WAKER_EXTERNAL
                              : waiter->facts.kind == WAIT_PIPE_EMPTY ? !needs_peer(waiter)
                                                                      : !waiter->steady);
}

static bool has_active_peer(const struct waiter *waiter, const struct map *active)
{
    return vec_any(holder, &waiter->holders,
                   !holder->waiter || map_find(active, (uint64_t)holder->pid)) ||
           (waiter->holds_other_end && map_find(active, (uint64_t)waiter->facts.pid));
}

/*
 * The processes that can act: by themselves, or when woken by one that can. A wait on a
 * condition variable does not show that its process can act. But a process is assumed to be able to
 * if none of its threads is stuck, uncertain or waiting for a peer.
 */
static void find_active(const struct wait_graph *graph, struct map *active)
{
    AUTO_MAP struct map blocked = {0};
    vec_each (waiter, &graph->waiters)
        if (needs_peer(waiter) || is_suspect(waiter))
            map_put(&blocked, (uint64_t)waiter->facts.pid);
    vec_each (waiter, &graph->waiters)
        if (thread_is_alive(&waiter->facts) &&
            (can_act_alone(waiter) || !map_find(&blocked, (uint64_t)waiter->facts.pid)))
            map_put(active, (uint64_t)waiter->facts.pid);
    for (size_t count = 0; count != active->count;) {
        count = active->count;
        vec_each (waiter, &graph->waiters)
            if (needs_peer(waiter) && has_active_peer(waiter, active))
                map_put(active, (uint64_t)waiter->facts.pid);
    }
}

/* A signal or a socket's timeout could still end such waits, so they are not called a deadlock. */
static void mark_cycles_uncertain(struct wait_graph *graph)
{
    AUTO_MAP struct map active = {0};
    find_active(graph, &active);
    vec_each (waiter, &graph->waiters) {
        if (waiter->stuck || !needs_peer(waiter) || has_active_peer(waiter, &active))
            continue;
        waiter->is_uncertain = true;
        if (waiter->facts.kind == WAIT_IDLE) {
            waiter->facts.kind = WAIT_UNKNOWN;
            waiter->detail = DETAIL_CYCLE;
        }
    }
}

/* The owner waits for another thread, and that may be the one that waits for its lock. */
static bool has_waiting_owner(const struct waiter *waiter)
{
    return waiter->facts.kind == WAIT_RUNTIME_LOCK && waiter->steady &&
           vec_any(holder, &waiter->holders,
                   holder->waiter && holder->waiter->facts.kind == WAIT_IDLE &&
                       holder->waiter->waker == WAKER_UNSEEN);
}

/* A thread that has run between the looks is not stuck, whatever it waits for. */
static void mark_uncertain(struct wait_graph *graph)
{
    AUTO_MAP struct map suspect_pids = {0};
    vec_each (waiter, &graph->waiters)
        waiter->is_uncertain = !waiter->stuck && !makes_progress(waiter) &&
                               (waiter->facts.kind == WAIT_UNKNOWN || waiter->lacks_holder ||
                                has_waiting_owner(waiter));
    mark_cycles_uncertain(graph);
    vec_each (waiter, &graph->waiters)
        if (is_suspect(waiter))
            map_put(&suspect_pids, (uint64_t)waiter->facts.pid);
    for (bool changed = true; changed;) {
        changed = false;
        vec_each (waiter, &graph->waiters) {
            if (is_suspect(waiter) || makes_progress(waiter) ||
                !inherits_uncertainty(waiter, &suspect_pids))
                continue;
            waiter->is_uncertain = changed = true;
            if (waiter->facts.kind == WAIT_IDLE)
                waiter->facts.kind = WAIT_UNKNOWN;
            map_put(&suspect_pids, (uint64_t)waiter->facts.pid);
        }
    }
}

static bool is_uncertain_step(const struct waiter *waiter)
{
    const struct holder *next = waiter->next;
    assert(next && next->waiter);
    return next->guess || (!next->tid && next->waiter->process_threads > 1) ||
           (waiter->holders.count > 1 && waiter_is_stuck_itself(waiter));
}

typedef VEC(size_t) index_list;

/* The end of `path` leads back to its entry `start`. Those are settled and taken off. */
static void settle_cycle(const struct wait_graph *graph, struct chain *chains, index_list *path,
                         size_t start)
{
    size_t first = path->count, lowest = start;
    bool guess = false;
    do {
        lowest = MIN(lowest, path->items[--first]);
        guess |= is_uncertain_step(&graph->waiters.items[path->items[first]]);
    } while (first > 0 && path->items[first] != start);
    for (size_t i = first; i < path->count; i++)
        chains[path->items[i]] = (struct chain){.root = &graph->waiters.items[lowest],
                                                .cycle_length = (unsigned)(path->count - first),
                                                .guess = guess,
                                                .wanted = true};
    path->count = first;
}

static void follow(const struct wait_graph *graph, struct chain *chains, size_t index)
{
    const struct waiter *waiters = graph->waiters.items;
    AUTO_VEC index_list path = {0};
    while (!chains[index].root && !chains[index].on_path && waiters[index].next) {
        chains[index].on_path = true;
        vec_push(&path, index);
        index = (size_t)(waiters[index].next->waiter - waiters);
    }
    assert(waiters[index].stuck); /* `next` leads only to stuck waiters */
    if (chains[index].on_path && path.count)
        settle_cycle(graph, chains, &path, index);
    else if (!chains[index].root)
        chains[index] = (struct chain){.root = &waiters[index], .wanted = true};
    while (path.count) {
        const size_t before = path.items[--path.count];
        chains[before] = chains[index];
        chains[before].distance++;
        index = before;
    }
}

/* Texts are interned, so their addresses stand for them. */
static uint64_t cause_of(const struct waiter *waiter)
{
    const struct thread_facts *facts = &waiter->facts;
    uint64_t hash = hash_mix(facts->kind, (uintptr_t)(waiter->mount ?: waiter->cgroup));
    if (waiter->mount || waiter->cgroup)
        return hash;
    if (facts->kind == WAIT_KERNEL)
        return hash_mix(hash, hash_bytes(facts->wait_channel, strlen(facts->wait_channel)));
    if (facts->kind == WAIT_DISK || facts->kind == WAIT_RECLAIM)
        return hash;
    hash = hash_mix(hash, facts->kind == WAIT_MUTEX ? facts->position.arguments[0] : 0);
    return facts->kind == WAIT_FILE_LOCK || facts->kind == WAIT_PIPE_FULL
               ? hash_mix(hash, waiter->path ? (uintptr_t)waiter->path : (uintptr_t)facts->pid)
               : hash_mix(hash, (uint64_t)facts->pid);
}

static uint64_t group_key_of(const struct waiter *waiter)
{
    const struct holder *holder = waiter->holders.count ? waiter->holders.items : NULL;
    const uint64_t traits[] = {
        cause_of(waiter),
        (uintptr_t)waiter->process_name,
        (uintptr_t)wait_call(&waiter->facts),
        (uintptr_t)waiter->path,
        waiter->holds_mmap_lock,
        waiter->detail,
        waiter->runtime.lock_address,
        (uintptr_t)waiter->runtime.stack.frames,
        waiter->tasks.count ? (uintptr_t)waiter : 0,
        waiter->facts.kind == WAIT_UNKNOWN ? (uintptr_t)waiter->stack + waiter->moving : 0,
        holder ? (uint64_t)holder->pid << 32 | (uint32_t)holder->tid : 0,
    };
    return hash_bytes(traits, sizeof traits);
}

struct finding_index {
    struct map findings, groups; /* to an index plus 1 */
};

static void add_member(struct wait_graph *graph, struct finding_index *finding_index,
                       const struct waiter *waiter, const struct chain *chain)
{
    const struct waiter *root = chain->root;
    assert(root);
    const uint64_t cause = !root->stuck          ? 0
                           : chain->cycle_length ? (uintptr_t)root
                                                 : cause_of(root);
    const struct finding first = {.root = root,
                                  .stuck = root->stuck,
                                  .deadlock = chain->cycle_length > 0,
                                  .guess = root->stuck,
                                  .cycle_length = chain->cycle_length};
    struct finding *finding =
        vec_find_or_add(&graph->findings, &finding_index->findings, cause, first);
    finding->guess &= chain->guess || root->mount_is_guess || root->may_be_slow;
    finding->is_uncertain |= !root->stuck && !chain->distance && waiter->is_uncertain;
    if (!root->stuck && waiter->stuck && !finding->stuck_descendant && chain->is_descendant)
        finding->stuck_descendant = waiter;
    finding->root = finding->root->mount_is_guess ? root : finding->root;
    finding->thread_count += MAX(waiter->tasks.count, 1);

    struct wait_group *group = vec_find_or_add(&finding->groups, &finding_index->groups,
                                               hash_mix(cause, group_key_of(waiter)),
                                               (struct wait_group){.distance = chain->distance});
    vec_push(&group->members, waiter);
}

static int compare_groups(const void *left, const void *right)
{
    const struct wait_group *a = left, *b = right;
    return COMPARE(a->distance, b->distance) ?: ORDER(a->members.items[0], b->members.items[0]);
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return COMPARE(b->thread_count, a->thread_count) ?: ORDER(a->root, b->root);
}

/*
 * For a process that is not known to be stuck: all its threads, the threads of others that leave it
 * in doubt, and what the children that it waits for are doing. A process comes later in the graph
 * than the first that waits for it.
 */
static void describe_target(const struct wait_graph *graph, struct chain *chains, pid_t target)
{
    AUTO_MAP struct map awaited = {0};  /* by pid: the distance from the target */
    AUTO_MAP struct map children = {0}; /* by pid: the thread that represents it */
    const struct waiter *root = NULL;
    for (size_t i = 0; i < graph->waiters.count; i++) {
        const struct waiter *waiter = &graph->waiters.items[i];
        const union map_value *found = map_find(&awaited, (uint64_t)waiter->facts.pid);
        const struct waiter *representative = map_get(&children, (uint64_t)waiter->facts.pid);
        const bool is_target = waiter->facts.pid == target;
        if (is_target ? !thread_is_alive(&waiter->facts)
                      : !found || !(is_suspect(waiter) || waiter == representative))
            continue;
        root = root ?: waiter;
        chains[i] = (struct chain){.root = root,
                                   .distance = is_target ? 0 : (unsigned)found->number,
                                   .wanted = true,
                                   .is_descendant = representative};
        const bool awaits_children =
            waiter->facts.kind == WAIT_CHILD && (is_target || representative);
        vec_each (holder, &waiter->holders) {
            if (awaits_children)
                map_put(&children, (uint64_t)holder->pid)->pointer = (void *)holder->waiter;
            if ((awaits_children || is_suspect(waiter)) &&
                !map_find(&awaited, (uint64_t)holder->pid))
                map_put(&awaited, (uint64_t)holder->pid)->number = chains[i].distance + 1;
        }
    }
}

void wait_graph_solve(struct wait_graph *graph, pid_t target)
{
    resolve_holders(graph);
    mark_stuck(graph);
    if (mark_stuck_locks(graph)) {
        resolve_holders(graph);
        mark_stuck(graph);
    }
    link_stuck(graph);
    mark_uncertain(graph);

    const struct waiter *waiters = graph->waiters.items;
    AUTO_FREE struct chain *chains = alloc_zeroed(graph->waiters.count, sizeof *chains);
    bool any = false;
    for (size_t i = 0; i < graph->waiters.count; i++) {
        if (waiters[i].stuck && (!target || waiters[i].facts.pid == target)) {
            follow(graph, chains, i);
            any = true;
        }
    }
    if (!any)
        describe_target(graph, chains, target);
    struct finding_index finding_index = {0};
    for (size_t i = 0; i < graph->waiters.count; i++)
        if (chains[i].wanted)
            add_member(graph, &finding_index, &waiters[i], &chains[i]);
    map_free(&finding_index.findings);
    map_free(&finding_index.groups);
    vec_each (finding, &graph->findings)
        vec_sort(&finding->groups, compare_groups);
    vec_sort(&graph->findings, compare_findings);
}
