#include "libcore/collect/pause/hold.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

#include "libcore/base/vec_index.h"
#include "libcore/collect/arch.h"

#define STOP_PATIENCE_NS SECOND_NS
#define SETTLING_NS (10 * MILLISECOND_NS)

enum { NUDGE_US = 20 };

static void note_stop(const struct hold *hold, struct held_thread *thread)
{
    struct task_position position = {0};
    arch_read_stopped_call(thread->tid, false, &position, &(int64_t){0});
    const struct range *range = ranges_next(hold->delicate, position.pc);
    thread->grip = GRIP_HELD;
    thread->sp = position.sp;
    thread->is_busy = range && range_has(*range, position.pc) &&
                      (!position.in_call ||
                       syscall_maps_memory(syscall_find(syscall_id(position.number, false))));
}

/* A signal is passed on, and the thread stops again before its handler begins. */
static size_t take_stops(struct hold *hold)
{
    size_t answered = 0;
    for (struct stop stop; ptrace_next_stop(&stop);) {
        struct held_thread *thread = vec_find_or_add(
            &hold->threads, &hold->index, (uint64_t)stop.tid, (struct held_thread){stop.tid});
        if (stop.kind == STOP_TRAP || stop.kind == STOP_SIGNAL)
            ptrace_mend_call(stop.tid, &(struct stopped_call){0});
        if (stop.kind == STOP_SIGNAL) {
            ptrace_interrupt(stop.tid);
            ptrace_resume(&stop, RESUME_FREELY);
            continue;
        }
        answered += thread->grip == GRIP_AWAITED;
        thread->stop = stop;
        if (stop.kind == STOP_GONE)
            thread->grip = GRIP_GONE;
        else
            note_stop(hold, thread);
    }
    return answered;
}

static void await_stops(struct hold *hold, size_t awaited)
{
    const int64_t deadline_ns = clock_now_ns() + STOP_PATIENCE_NS;
    while ((awaited -= MIN(take_stops(hold), awaited)) && clock_now_ns() < deadline_ns)
        ptrace_await_stop(deadline_ns);
}

static bool attach(struct hold *hold, struct held_thread *thread, struct error *error)
{
    if (pid_list_has(hold->spared, thread->tid))
        return true;
    if (ptrace_attach(thread->tid, false)) {
        thread->grip = GRIP_AWAITED;
        return true;
    }
    if (errno == EAGAIN)
        return fail(error, ERROR_AMBIGUOUS, "process %d is executing a program; try again",
                    hold->pid);
    ptrace_fail(hold->pid, thread->tid, error);
    thread->grip = GRIP_GONE;
    return error->kind == ERROR_GONE;
}

/* Until a listing shows nobody new, since those that still ran may have started others. */
static bool stop_all(struct hold *hold, struct error *error)
{
    pid_list tids = {0};
    bool is_allowed = true;
    for (size_t known = SIZE_MAX; is_allowed && known != hold->threads.count;) {
        size_t awaited = 0;
        known = hold->threads.count;
        proc_list_threads(hold->pid, &tids);
        vec_each (tid, &tids) {
            if (!is_allowed || map_find(&hold->index, (uint64_t)*tid))
                continue;
            struct held_thread *thread = vec_find_or_add(
                &hold->threads, &hold->index, (uint64_t)*tid, (struct held_thread){*tid});
            is_allowed = attach(hold, thread, error);
            awaited += thread->grip == GRIP_AWAITED;
        }
        await_stops(hold, awaited);
    }
    vec_free(&tids);
    return is_allowed;
}

/* Lets the busy ones run for a moment. Returns whether there were any. */
static bool nudge(struct hold *hold)
{
    size_t count = 0;
    vec_each (thread, &hold->threads) {
        thread->is_busy &= thread->grip == GRIP_HELD;
        if (thread->is_busy && thread->stop.kind == STOP_TRAP) {
            ptrace_resume(&thread->stop, RESUME_FREELY);
            thread->grip = GRIP_AWAITED;
            count++;
        }
    }
    if (!count)
        return false;
    usleep(NUDGE_US);
    vec_each (thread, &hold->threads)
        if (thread->is_busy && thread->grip == GRIP_AWAITED)
            ptrace_interrupt(thread->tid);
    await_stops(hold, count);
    return true;
}

bool hold_all(struct hold *hold, struct error *error)
{
    if (!stop_all(hold, error))
        return false;
    const int64_t deadline_ns = clock_now_ns() + SETTLING_NS;
    while (clock_now_ns() < deadline_ns && nudge(hold))
        continue;
    return stop_all(hold, error);
}

static void add_register_set(pid_t tid, int set, struct buffer *out)
{
    enum { LARGEST_SET = 2688 }; /* up to the end of AVX-512's */
    struct iovec room = {buffer_reserve(out, LARGEST_SET), LARGEST_SET};
    if (ptrace(PTRACE_GETREGSET, tid, (long)set, &room) == 0)
        out->size += room.iov_len / sizeof(uint64_t) * sizeof(uint64_t);
}

void hold_read_registers(const struct hold *hold, struct held_thread *thread, struct buffer *out)
{
    enum { CHUNK_HEADER_SIZE = 16 };
    struct task_position position = {0};
    const size_t start = out->size;
    if (thread->grip != GRIP_HELD) {
        if (proc_read_position(hold->pid, thread->tid, &position))
            buffer_add(out, position.arguments, sizeof position.arguments);
        thread->sp = position.sp;
        return;
    }
    add_register_set(thread->tid, NT_PRSTATUS, out);
    /* Inside malloc, a block may be known only by its header. */
    for (size_t at = start, end = out->size; thread->is_busy && at < end; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, out->data + at, sizeof word);
        buffer_add(out, &(uint64_t){word + CHUNK_HEADER_SIZE}, sizeof word);
    }
    const size_t vectors = out->size;
    add_register_set(thread->tid, NT_PRFPREG, out);
    if (!arch_read_stopped_call(thread->tid, false, &position, &(int64_t){0}) ||
        !position.in_call) {
        add_register_set(thread->tid, NT_X86_XSTATE, out);
    } else if (out->size >= vectors + arch_kept_vectors.end) {
        /* In the others old pointers linger. */
        memset(out->data + vectors, 0, arch_kept_vectors.start);
        out->size = vectors + arch_kept_vectors.end;
    }
}

void hold_release(struct hold *hold)
{
    take_stops(hold);
    vec_each (thread, &hold->threads)
        if (thread->grip == GRIP_HELD)
            ptrace_resume(&thread->stop, RESUME_AND_DETACH);
}
