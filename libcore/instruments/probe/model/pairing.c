#include "libcore/instruments/probe/model/pairing.h"

#include <assert.h>

enum { MAX_KERNEL_DEPTH = 64, MAX_IDLE_THREADS = 1 << 14, MAX_SUSPENDED_CALLS = 1 << 18 };

/* How far above a new frame, in bytes, a suspended call is taken to be its caller. */
enum { SUSPENDED_CALLER_RANGE = 8 << 10 };
/* Frames that are further apart than this are on different stacks. */
enum { OTHER_STACK_DISTANCE = 1 << 30 };

/* A call that is under way. Its entry's hit follows. */
struct open_call {
    uint32_t probe, node; /* the second is in the call tree, if there is one */
    enum exit_kind jump;  /* by which it has left, for a function that is to return in its place */
    bool was_suspended;
    bool is_ambiguous; /* another was suspended at its address, as where stacks are copied */
    uint64_t target, caller_sp;
    uint64_t hit[];
};

struct thread_calls {
    struct buffer user, kernel;
    uint32_t generation;
    uint64_t latest_goroutine; /* of a thread */
    uint32_t latest_task;      /* of a goroutine */
    bool has_had_hit;
    uint64_t latest_ns, latest_wait_ns;
    uint64_t looping_sp; /* of a function that is about to jump back to its entry, or 0 */
};

/* One hit being worked on. */
struct step {
    struct pairing *pairing;
    struct thread_calls *thread;
    struct buffer *calls;
    size_t stride;
    const struct site *site;
    struct paired_hit paired;
    bool was_descheduled; /* its goroutine, since its last hit */
};

static void free_thread(void *pointer)
{
    struct thread_calls *thread = pointer;
    buffer_free(&thread->user);
    buffer_free(&thread->kernel);
    free(thread);
}

void pairing_free(struct pairing *pairing)
{
    map_free_with(&pairing->threads, free_thread);
    map_free_with(&pairing->suspended, free);
}

static void forget_idle_threads(struct pairing *pairing)
{
    struct map busy = {0};
    map_each (slot, &pairing->threads) {
        struct thread_calls *thread = slot->value.pointer;
        if (thread->user.size || thread->kernel.size || thread->looping_sp)
            map_put(&busy, slot->key)->pointer = thread;
        else
            free_thread(thread);
    }
    map_free(&pairing->threads);
    pairing->threads = busy;
    pairing->busy_threads = busy.count;
}

static bool is_of_goroutine(const struct hit *hit)
{
    return hit->stack != STACK_ORDINARY && hit->stack != STACK_OF_SIGNALS;
}

static uint64_t key_of_address(const struct hit *hit, uint64_t address)
{
    return hash_mix(hash_mix((uint64_t)hit->pid, hit->generation), address);
}

/* A goroutine's, if the hit is one's. */
static struct thread_calls *thread_of(struct pairing *pairing, const struct hit *hit)
{
    if (pairing->threads.count > 2 * pairing->busy_threads + MAX_IDLE_THREADS)
        forget_idle_threads(pairing);
    union map_value *slot = map_put(
        &pairing->threads, is_of_goroutine(hit) ? key_of_address(hit, hit->stack) : hit->task);
    struct thread_calls *thread =
        slot->pointer ?: (slot->pointer = alloc_zeroed(1, sizeof *thread));
    if (thread->generation != hit->generation)
        thread->user.size = 0;
    thread->generation = hit->generation;
    return thread;
}

static const struct hit *entry_of(const struct open_call *call)
{
    return (const void *)call->hit;
}

static struct open_call *innermost(const struct step *step)
{
    return step->calls->size ? (void *)(step->calls->data + step->calls->size - step->stride)
                             : NULL;
}

static void pop(const struct step *step)
{
    assert(step->calls->size >= step->stride);
    step->calls->size -= step->stride;
}

/* After a loss, the entry that we have may be that of an earlier call. */
static void emit(struct step *step, bool is_return, const struct hit *entry)
{
    struct paired_hit *paired = &step->paired;
    paired->is_return = is_return;
    paired->entry = entry && entry->lost == paired->hit->lost ? entry : NULL;
    if (step->pairing->emit &&
        (is_return ? paired->probe->wants_return : paired->probe->wants_entry))
        step->pairing->emit(step->pairing->context, paired);
}

/* The time since the thread's last hit is that of the innermost call that is still under way. */
static void charge(const struct step *step)
{
    const struct hit *hit = step->paired.hit;
    struct thread_calls *thread = step->thread;
    const uint64_t elapsed_ns = hit->time_ns - thread->latest_ns;
    if (step->pairing->counts && innermost(step) && thread->has_had_hit)
        call_counts_charge(step->pairing->counts, innermost(step)->node, elapsed_ns,
                           step->was_descheduled ? elapsed_ns
                                                 : hit->wait_ns - thread->latest_wait_ns);
    thread->has_had_hit = true;
    thread->latest_ns = hit->time_ns;
    thread->latest_wait_ns = hit->wait_ns;
}

static void push(struct step *step)
{
    const struct hit *hit = step->paired.hit;
    struct call_counts *counts = step->pairing->counts;
    uint32_t node = NO_NODE;
    if (counts) {
        const uint32_t root = call_counts_thread(counts, hash_mix(hit->task, hit->generation),
                                                 hit->pid, hit->tid, hit->thread);
        node = call_counts_call(counts, innermost(step) ? innermost(step)->node : root,
                                step->site->probe, 1);
    }
    const struct open_call *caller = innermost(step);
    const uint64_t caller_sp = !caller        ? 0
                               : caller->jump ? caller->caller_sp
                                              : entry_of(caller)->sp;
    buffer_add(
        step->calls,
        &(struct open_call){.probe = step->site->probe, .node = node, .caller_sp = caller_sp},
        sizeof(struct open_call));
    buffer_add(step->calls, hit, step->stride - sizeof(struct open_call));
    emit(step, false, hit);
}

static bool has_jumped_here(const struct step *step, const struct open_call *call)
{
    const struct hit *hit = step->paired.hit;
    return step->site->is_entry && entry_of(call)->sp == hit->sp &&
           entry_of(call)->link == hit->link && call->target == hit->ip;
}

static void note_switch(struct pairing *pairing)
{
    pairing->has_seen_switch = true;
    if (pairing->counts)
        pairing->counts->has_stack_switches = true;
}

/* Those that an exception has left never return, so all are forgotten once there are too many. */
static void suspend(const struct step *step)
{
    struct map *suspended = &step->pairing->suspended;
    struct open_call *call = innermost(step);
    const struct hit *entry = entry_of(call);
    if (!call->jump && entry->stack == STACK_ORDINARY) {
        if (suspended->count == MAX_SUSPENDED_CALLS)
            map_free_with(suspended, free);
        union map_value *slot = map_put(suspended, key_of_address(entry, entry->sp));
        call->was_suspended = true;
        call->is_ambiguous |= slot->pointer != NULL;
        free(slot->pointer);
        slot->pointer = alloc_copy(call, step->stride);
    }
    pop(step);
}

static const struct open_call *find_suspended(const struct step *step, uint64_t sp)
{
    return map_get(&step->pairing->suspended, key_of_address(step->paired.hit, sp));
}

/* Makes the call that is suspended there the innermost, unless a deeper one is under way. */
static bool resume(const struct step *step, uint64_t sp)
{
    const uint64_t key = key_of_address(step->paired.hit, sp);
    struct open_call *call = map_get(&step->pairing->suspended, key);
    if (!call || (innermost(step) && entry_of(innermost(step))->sp <= sp))
        return false;
    map_remove(&step->pairing->suspended, key);
    buffer_add(step->calls, call, step->stride);
    free(call);
    return true;
}

/* A call just above a new one is its caller, and not what a longjmp has left behind. */
static void resume_caller(const struct step *step)
{
    const uint64_t sp = step->paired.hit->sp;
    const uint64_t end = MIN(sp + SUSPENDED_CALLER_RANGE,
                             innermost(step) ? entry_of(innermost(step))->sp : UINT64_MAX);
    for (uint64_t above = sp + sizeof sp; above < end && !resume(step, above); above += sizeof sp)
        continue;
}

static bool is_ended_by(const struct step *step, const struct open_call *call)
{
    return call && call->probe == step->site->probe && entry_of(call)->sp == step->paired.hit->sp;
}

/* A coroutine may have left another thread that has had no hit since. */
static void suspend_in_other_threads(const struct step *step)
{
    const struct hit *hit = step->paired.hit;
    struct step other = *step;
    map_each (slot, &step->pairing->threads) {
        other.calls = &((struct thread_calls *)slot->value.pointer)->user;
        for (size_t at = 0; at < other.calls->size; at += step->stride) {
            const struct open_call *call = (const void *)(other.calls->data + at);
            if (!is_ended_by(step, call) || entry_of(call)->pid != hit->pid)
                continue;
            while (other.calls->size > at)
                suspend(&other);
        }
    }
}

/* The call that this return ends, made the innermost; or NULL. */
static struct open_call *find_returning(const struct step *step)
{
    const struct hit *hit = step->paired.hit;
    if (is_ended_by(step, innermost(step)))
        return innermost(step);
    if (hit->stack != STACK_ORDINARY)
        return NULL;
    /* After a loss most entries are simply missing, and searching would only lose more. */
    if (!find_suspended(step, hit->sp) && !hit->lost)
        suspend_in_other_threads(step);
    const struct open_call *call = find_suspended(step, hit->sp);
    if (!is_ended_by(step, call) || entry_of(call)->lost != hit->lost || !resume(step, hit->sp))
        return NULL;
    note_switch(step->pairing);
    return innermost(step);
}

static bool is_on_other_stack(const struct hit *hit, const struct hit *entry)
{
    return hit->stack == STACK_ORDINARY && entry->stack == STACK_ORDINARY &&
           MAX(hit->sp, entry->sp) - MIN(hit->sp, entry->sp) > OTHER_STACK_DISTANCE;
}

/* Suspends the calls whose frames have gone. One that has jumped ends with the one it jumped to. */
static void unwind(const struct step *step, bool keeps_level)
{
    const uint64_t sp = step->paired.hit->sp;
    const struct open_call *latest = innermost(step);
    if (latest && is_on_other_stack(step->paired.hit, entry_of(latest)))
        note_switch(step->pairing);
    for (const struct open_call *call; (call = innermost(step)); suspend(step)) {
        const bool is_level = entry_of(call)->sp == sp;
        if (call->jump ? call == latest && has_jumped_here(step, call)
                       : entry_of(call)->sp > sp || (is_level && keeps_level))
            return;
    }
}

static void enter_function(struct step *step)
{
    unwind(step, false);
    if (step->pairing->has_seen_switch && step->paired.hit->stack == STACK_ORDINARY)
        resume_caller(step);
    charge(step);
    push(step);
}

static void leave_function(struct step *step)
{
    const struct site *site = step->site;
    const struct probe *probe = step->paired.probe;
    const struct hit *hit = step->paired.hit;
    const uint64_t start = hit->ip - site->offset,
                   target = site->exit_kind == EXIT_BY_JUMP ? start + site->target : hit->result;
    /* A computed jump stays inside, unless it calls the function anew. */
    if (site->exit_kind == EXIT_BY_COMPUTED && target - start - probe->offset - 1 < probe->size - 1)
        return;
    if (!site->is_entry)
        unwind(step, true);
    struct open_call *call = find_returning(step);
    if (!call) {
        emit(step, true, NULL);
        return;
    }
    charge(step);
    emit(step, true, call->is_ambiguous ? NULL : entry_of(call));
    call->jump = site->exit_kind == EXIT_BY_RETURN ? EXIT_NONE : site->exit_kind;
    call->target = target;
    if (call->jump)
        return;
    /* The calibrated cost is that of an entry and a return instruction, so only those count. */
    if (step->pairing->counts && !site->is_entry)
        step->pairing->counts->probed_calls++;
    const uint64_t suspended_caller_sp = call->was_suspended ? call->caller_sp : 0;
    do
        pop(step);
    while (innermost(step) && innermost(step)->jump);
    if (suspended_caller_sp && suspended_caller_sp - hit->sp < SUSPENDED_CALLER_RANGE)
        resume(step, suspended_caller_sp);
}

/* A system call is never inside another. A return that is missed leaves its entry behind. */
static void take_kernel_hit(struct step *step)
{
    struct buffer *calls = step->calls;
    if (step->site->is_entry) {
        if (step->paired.probe->provider == PROVIDER_SYSCALL)
            calls->size = 0;
        if (calls->size == MAX_KERNEL_DEPTH * step->stride)
            buffer_consume(calls, step->stride);
        push(step);
        return;
    }
    const size_t size = calls->size;
    while (innermost(step) && innermost(step)->probe != step->site->probe)
        pop(step);
    const struct open_call *call = innermost(step);
    emit(step, true, call ? entry_of(call) : NULL);
    calls->size = call ? calls->size - step->stride : size;
}

/* Whether the thread has come here by a jump back to the function's entry. */
static bool is_looping(struct pairing *pairing, const struct site *site, const struct hit *hit)
{
    struct thread_calls *thread = thread_of(pairing, hit);
    const bool has_jumped = thread->looping_sp == hit->sp;
    if (site->loops_back || hit->sp >= thread->looping_sp)
        thread->looping_sp = site->loops_back ? hit->sp : 0;
    return has_jumped;
}

/* Go's scheduler is not seen, but its work shows in another thread or another goroutine. */
static bool was_descheduled(struct pairing *pairing, const struct hit *hit)
{
    struct thread_calls *thread =
        thread_of(pairing, &(struct hit){.task = hit->task, .generation = hit->generation});
    const bool has_run_other = thread->latest_goroutine != hit->stack;
    thread->latest_goroutine = hit->stack;
    struct thread_calls *goroutine = thread_of(pairing, hit);
    const bool has_moved = goroutine->latest_task != hit->task;
    goroutine->latest_task = hit->task;
    pairing->counts->has_goroutines = true;
    return has_run_other || has_moved;
}

void pairing_take(struct pairing *pairing, const struct hit *hit, int64_t epoch_offset_ns,
                  uint64_t stack)
{
    const struct probe_set *set = pairing->options->set;
    const struct site *site = &set->sites.items[hit->site];
    const struct probe *probe = &set->probes.items[site->probe];
    struct step step = {pairing, .stride = sizeof(struct open_call) + HIT_SIZE(set->shape),
                        .site = site,
                        .paired = {.set = set,
                                   .probe = probe,
                                   .hit = hit,
                                   .time_ns = (int64_t)hit->time_ns + epoch_offset_ns,
                                   .stack = stack}};
    const bool enters =
        !(probe->loops_to_start && is_looping(pairing, site, hit)) && site->is_entry;
    const bool is_paired =
        probe->wants_return && (pairing->options->pairs || site->exit_kind == EXIT_BY_COMPUTED);
    if (!is_paired) {
        if (enters)
            emit(&step, false, hit);
        if (site->exit_kind)
            emit(&step, true, NULL);
        return;
    }
    step.was_descheduled = pairing->counts && is_of_goroutine(hit) && was_descheduled(pairing, hit);
    step.thread = thread_of(pairing, hit);
    step.calls = probe->provider == PROVIDER_PID ? &step.thread->user : &step.thread->kernel;
    if (probe->provider != PROVIDER_PID) {
        take_kernel_hit(&step);
        return;
    }
    if (enters)
        enter_function(&step);
    if (site->exit_kind)
        leave_function(&step);
}
