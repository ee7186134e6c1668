/* Finds waits for locks: the kernel's from their tracepoints, and futexes from calls that block. */

#include <linux/futex.h>

#include "libcore/base/vec_index.h"
#include "libcore/instruments/sched/model/builder.h"

static bool is_futex(const struct slice *lock)
{
    return lock_is_futex(lock->detail);
}

/* A kernel mutex reports one wait twice: when it starts to spin, and when it sleeps. */
void locks_take(struct builder *builder, const struct trace_record *record)
{
    const uint32_t thread = builder_running_thread(builder, record);
    struct thread_now *now = &builder->threads.items[thread];
    const uint64_t given = record->values[1];
    const uint64_t kind = given >= LOCK_KINDS    ? LOCK_KERNEL_WRITE
                          : lock_is_futex(given) ? LOCK_KERNEL_SPIN
                                                 : given;
    if (thread && !now->lock)
        now->lock = activities_open(builder, record, thread,
                                    (struct slice){.kind = SLICE_LOCK,
                                                   .value = record->values[0],
                                                   .detail = (uint8_t)kind});
}

void locks_take_end(struct builder *builder, const struct trace_record *record)
{
    struct thread_now *now = &builder->threads.items[builder_running_thread(builder, record)];
    const struct slice *lock = builder_slice(builder, now->lock);
    if (lock && !is_futex(lock) && lock->value == record->values[0])
        builder_close(builder, &now->lock);
}

static unsigned command_of(uint64_t operation)
{
    return (unsigned)operation & (unsigned)FUTEX_CMD_MASK;
}

static bool inherits_priority(unsigned command)
{
    return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
}

/*
 * Mutexes wait for a 2, or for an owner's id with the mark of waiters, and name the real-time clock
 * only with a timeout. LOCK_KINDS for no wait.
 */
static enum lock_kind futex_kind(uint64_t operation, uint32_t value, bool has_timeout)
{
    const unsigned command = command_of(operation);
    if (inherits_priority(command))
        return LOCK_MUTEX;
    if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET && command != FUTEX_WAIT_REQUEUE_PI)
        return LOCK_KINDS;
    const bool is_condition = operation & FUTEX_CLOCK_REALTIME && !has_timeout;
    return (value == 2 && !is_condition) || (command == FUTEX_WAIT && value >> 30 == 2)
               ? LOCK_MUTEX
               : LOCK_FUTEX;
}

static uint32_t root_of(const struct builder *builder, uint32_t index)
{
    struct futex *futexes = builder->futexes.items;
    while (futexes[index].same != index)
        index = futexes[index].same = futexes[futexes[index].same].same;
    return index;
}

static uint32_t futex_of(struct builder *builder, uint32_t thread, uint64_t address)
{
    const uint64_t key = hash_mix(trace_index_thread(builder->trace, thread)->space, address);
    const struct futex *futex =
        vec_find_or_add(&builder->futexes, &builder->futex_index, key,
                        (struct futex){.same = (uint32_t)builder->futexes.count});
    return root_of(builder, (uint32_t)(futex - builder->futexes.items));
}

/* `cause` is the call or the blocked interval that the wait begins with. */
static void open_futex_wait(struct builder *builder, const struct slice *cause, uint64_t address,
                            enum lock_kind kind)
{
    struct thread_now *now = &builder->threads.items[cause->thread];
    const uint32_t futex = futex_of(builder, cause->thread, address);
    const uint32_t stack = cause->stack ?: builder_slice(builder, now->call)->stack;
    builder->futexes.items[futex].is_plain |= kind == LOCK_FUTEX;
    now->lock = builder_open(builder, (struct slice){.kind = SLICE_LOCK,
                                                     .value = address,
                                                     .thread = cause->thread,
                                                     .label = futex,
                                                     .stack = stack,
                                                     .cpu = cause->cpu,
                                                     .detail = kind,
                                                     .lacks_start = cause->lacks_start});
}

/* While the owner of a mutex that inherits priority runs, the kernel spins and does not block. */
void locks_enter(struct builder *builder, uint32_t thread, const struct trace_record *entry)
{
    struct thread_now *now = &builder->threads.items[thread];
    const struct slice *call = builder_slice(builder, now->call);
    const unsigned command = command_of(entry->values[2]);
    now->released_lock = 0;
    if (!builder->trace->labels.items[call->label].is_futex || now->lock)
        return;
    if (inherits_priority(command)) {
        open_futex_wait(builder, call, entry->values[1], LOCK_MUTEX);
    } else if (command == FUTEX_UNLOCK_PI) {
        const uint32_t futex = futex_of(builder, thread, entry->values[1]);
        builder->futexes.items[futex].unlocker = thread;
        builder->futexes.items[futex].unlocked_ns = builder->now_ns;
    }
}

void locks_return(struct builder *builder, uint32_t thread, const struct slice *call)
{
    struct thread_now *now = &builder->threads.items[thread];
    struct slice *lock = builder_slice(builder, now->lock);
    if (now->released_lock && trace_index_is_interrupted_wait(builder->trace, call))
        builder_slice(builder, now->released_lock)->other = 0;
    now->released_lock = 0;
    if (!lock || !is_futex(lock))
        return;
    const struct futex *futex = &builder->futexes.items[root_of(builder, lock->label)];
    lock->other = !call->value && futex->unlocked_ns >= lock->start_ns ? futex->unlocker : 0;
    builder_close(builder, &now->lock);
}

void locks_block(struct builder *builder, uint32_t thread)
{
    struct thread_now *now = &builder->threads.items[thread];
    const struct slice *call = builder_slice(builder, now->call);
    const struct slice *state = builder_slice(builder, now->state);
    struct slice *lock = builder_slice(builder, now->lock);
    struct trace_record entry;
    if (lock)
        lock->stack = lock->stack ?: state->stack;
    const struct label *label = &builder->trace->labels.items[call ? call->label : 0];
    if (lock || !call || state->detail == ENDING_UNINTERRUPTIBLE ||
        state->detail == ENDING_STOPPED || !(label->is_futex || label->is_futex_wait) ||
        !trace_index_record(builder->trace, call->record, &entry))
        return;
    const enum lock_kind kind =
        label->is_futex_wait
            ? LOCK_FUTEX
            : futex_kind(entry.values[2], (uint32_t)entry.values[3], entry.values[4]);
    if (kind != LOCK_KINDS)
        open_futex_wait(builder, state, entry.values[1], kind);
}

/* The futex's address in the waker's process: that in its own call, or else the waiter's. */
static uint64_t address_for_waker(struct builder *builder, uint32_t waker, const struct slice *lock)
{
    const struct slice *call = builder_slice(builder, builder->threads.items[waker].call);
    struct trace_record entry;
    if (!call || !builder->trace->labels.items[call->label].is_futex ||
        !trace_index_record(builder->trace, call->record, &entry) ||
        entry.values[2] & FUTEX_PRIVATE_FLAG ||
        trace_index_thread(builder->trace, waker)->space ==
            trace_index_thread(builder->trace, lock->thread)->space)
        return lock->value;
    const unsigned command = command_of(entry.values[2]);
    return command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET || command == FUTEX_UNLOCK_PI
               ? entry.values[1]
               : lock->value;
}

/* A futex that another process wakes is in memory that they share. */
void locks_release(struct builder *builder, uint32_t thread, uint32_t waker)
{
    struct thread_now *now = &builder->threads.items[thread];
    struct slice *lock = builder_slice(builder, now->lock);
    if (lock)
        lock->other = waker;
    if (!lock || !is_futex(lock))
        return;
    if (trace_index_thread(builder->trace, waker)->space) {
        const uint32_t theirs = futex_of(builder, waker, address_for_waker(builder, waker, lock));
        struct futex *own = &builder->futexes.items[root_of(builder, lock->label)];
        builder->futexes.items[theirs].is_plain |= own->is_plain;
        own->same = theirs;
    }
    now->released_lock = now->lock;
    builder_close(builder, &now->lock);
}

/* A plain futex that no thread ends the wait for was only a way to sleep. */
void locks_settle(struct builder *builder)
{
    vec_each (lock, &builder->trace->slices) {
        if (lock->kind != SLICE_LOCK || !is_futex(lock))
            continue;
        lock->label = root_of(builder, lock->label);
        lock->detail = builder->futexes.items[lock->label].is_plain ? LOCK_FUTEX : LOCK_MUTEX;
        if (lock->detail == LOCK_FUTEX && !lock->other)
            lock->kind = SLICE_VOID;
    }
    vec_free(&builder->futexes);
    map_free(&builder->futex_index);
}
