#include "libcore/linux/ptrace/repair.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>

#include "libcore/linux/proc/remote_memory.h"
#include "libcore/linux/ptrace/arch.h"
#include "libcore/linux/ptrace/signals.h"

/* A steady stream of ignored signals must not put a timeout off for good. */
enum { MAX_BLIND_RESTARTS = 8 };
enum { MAX_UNSURE_PEEKS = 64 };

static bool is_restart_code(int64_t result)
{
    return result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK;
}

/*
 * A close that failed has let go of its descriptor all the same. sigreturn gives back the result of
 * the call that the signal came in.
 */
static bool is_interruption(const struct call *call, int64_t result)
{
    return (result == -EINTR || is_restart_code(result)) &&
           !call_is_among(call, " close sigreturn rt_sigreturn ");
}

static struct call_context read_context(const struct repair *repair)
{
    static struct remote_window window;
    struct call_context context =
        call_read_context(repair->tid, &repair->call, memory_of_thread(&window, repair->tid));
    context.sp = repair->site.sp;
    return context;
}

static void begin(struct repair *repair, const struct call *call, struct call_site site)
{
    *repair = (struct repair){.tid = repair->tid,
                              .phase = PHASE_IN_CALL,
                              .call = *call,
                              .site = site,
                              .began_ns = clock_now_ns()};
    repair->entered_ns = repair->began_ns;
}

/* Returns true, as repair_take_exit() does for a call that is over. */
static bool end(struct repair *repair)
{
    repair->phase = PHASE_OUTSIDE;
    repair->has_step = repair->has_other_arguments = repair->awaits_rewind = false;
    repair->deadline_ns = 0;
    return true;
}

static bool end_with(struct repair *repair, int64_t result)
{
    arch_return_from_call(repair->tid, repair->site.pc, &repair->call, result);
    repair->result = result;
    return end(repair);
}

void repair_prepare_resume(struct repair *repair)
{
    struct transfer_step *step = &repair->step;
    if (!repair->awaits_rewind)
        return;
    assert(repair->phase == PHASE_REWOUND);
    repair->awaits_rewind = false;
    if (repair->has_step && step->scratch_size &&
        !call_write_memory(repair->tid, step->scratch_address, step->scratch, step->scratch_size))
        end_with(repair, repair->result);
    else if (!arch_rewind_to_call(repair->tid, repair->site.pc, &step->call))
        end(repair);
}

/* Returns false, as repair_take_exit() does for a call that goes on. */
static bool rewind_to_step(struct repair *repair)
{
    repair->phase = PHASE_REWOUND;
    /* That waits for the resume: were we killed before, a short count is at least a true one. */
    repair->awaits_rewind = true;
    return false;
}

static bool needs_other_arguments(const struct call *call)
{
    const struct call retry = transfer_plan_retry(call);
    return memcmp(retry.arguments, call->arguments, sizeof retry.arguments) != 0;
}

bool repair_waits_for_less(const struct repair *repair)
{
    return repair->phase == PHASE_REWOUND && needs_other_arguments(&repair->call);
}

static bool rewind_call(struct repair *repair)
{
    repair->step.call = transfer_plan_retry(&repair->call);
    repair->has_other_arguments = needs_other_arguments(&repair->call);
    rewind_to_step(repair);
    repair_prepare_resume(repair);
    return false;
}

static bool is_overdue(const struct repair *repair)
{
    return repair->deadline_ns && clock_now_ns() >= repair->deadline_ns;
}

/* The call has done nothing so far. */
static bool restart(struct repair *repair)
{
    const struct call_context context = read_context(repair);
    const struct timeout timeout = timeout_of_call(&context, false);
    if (timeout.duration_ns > 0)
        repair->deadline_ns = repair->began_ns + timeout.duration_ns;
    if (is_overdue(repair))
        return end_with(repair, timeout.result);
    if (is_restart_code(repair->result)) {
        repair->phase = PHASE_RESTARTING;
        return false;
    }
    if (timeout.duration_ns == TIMEOUT_UNKNOWN && ++repair->blind_restarts > MAX_BLIND_RESTARTS)
        return end_with(repair, repair->result);
    return rewind_call(repair);
}

/* The call has just done a part. False if there is no more for it to do. */
static bool plan_step(struct repair *repair, enum wakeup_certainty certainty)
{
    const struct call_context context = read_context(repair);
    struct transfer_step step;
    if (!transfer_plan_rest(&context, (uint64_t)repair->result, &step))
        return false;
    const struct timeout timeout = timeout_of_call(&context, true);
    /* The kernel counts in ticks, and so may end a timeout a little early. */
    const bool may_have_timed_out =
        timeout.duration_ns > 0 &&
        clock_now_ns() - repair->entered_ns >= timeout.duration_ns - 10 * MILLISECOND_NS;
    if (may_have_timed_out && certainty != WOKEN_SURELY)
        return false;
    if (timeout.duration_ns > 0)
        repair->deadline_ns =
            (timeout.is_renewed ? clock_now_ns() : repair->began_ns) + timeout.duration_ns;
    if (is_overdue(repair))
        return false;
    repair->step = step;
    repair->has_step = true;
    rewind_to_step(repair);
    return true;
}

/* The step was a batch of one message. Returns how many bytes it moved. */
static int64_t add_to_length(const struct repair *repair)
{
    uint32_t length = 0, moved = 0;
    remote_read(repair->tid, repair->step.moved_address, &moved, sizeof moved);
    remote_read(repair->tid, repair->step.length_address, &length, sizeof length);
    length += moved;
    call_write_memory(repair->tid, repair->step.length_address, &length, sizeof length);
    return moved;
}

/* A socket raises SIGPIPE only in a call that has sent nothing. A pipe does so in any. */
static bool has_raised_sigpipe(const struct repair *repair)
{
    const struct signal_sets signals = signals_read(repair->tid);
    return signals.pending & ~signals.blocked & SIGNAL_BIT(SIGPIPE) &&
           call_is_among(&repair->step.call, " write writev pwritev2 sendto sendmsg sendmmsg ") &&
           read_context(repair).file.type != FILE_PIPE;
}

/*
 * A step goes on even if we have not seen what woke it. Its signal may have been taken by a thread
 * that is not traced, and recvmmsg() leaves the code for its interruption in the socket, for the
 * next call to return. If it was short for a reason of its own, the next finds that too.
 */
static bool take_step_exit(struct repair *repair, int64_t result, enum wakeup_certainty certainty)
{
    const struct transfer_step *step = &repair->step;
    if (is_interruption(&step->call, result) && !is_overdue(repair))
        return rewind_to_step(repair);
    if (result > 0 && step->tally == TALLY_LENGTH)
        result = add_to_length(repair);
    else if (result > 0 && step->tally != TALLY_NOTHING)
        repair->result = result + (step->tally == TALLY_ADD ? repair->result : 0);
    const bool adds_up = step->tally == TALLY_ADD || step->tally == TALLY_LENGTH;
    if (adds_up && (uint64_t)result >= step->size)
        certainty = WOKEN_SURELY;
    /* A peek that has met the end of its stream would look cut short for ever. */
    const bool peeks_again =
        step->tally == TALLY_REPLACE &&
        (certainty == WOKEN_SURELY ||
         (certainty == WOKEN_PERHAPS && ++repair->unsure_peeks <= MAX_UNSURE_PEEKS));
    if (result > 0 && (adds_up || peeks_again) && plan_step(repair, certainty))
        return false;
    repair->raised_sigpipe = result == -EPIPE && has_raised_sigpipe(repair);
    return end_with(repair, repair->result);
}

bool repair_may_be_needed(const struct repair *repair, int64_t result)
{
    return repair->has_step || is_interruption(&repair->call, result) ||
           transfer_may_be_short(&repair->call, result);
}

bool repair_take_exit(struct repair *repair, int64_t result, enum wakeup_certainty certainty)
{
    assert(repair->phase == PHASE_IN_CALL);
    if (repair->has_step)
        return take_step_exit(repair, result, certainty);
    repair->result = result;
    if (certainty != WOKEN_NOT && is_interruption(&repair->call, result))
        return restart(repair);
    if (certainty != WOKEN_NOT && transfer_may_be_short(&repair->call, result) &&
        plan_step(repair, certainty))
        return false;
    return repair->has_other_arguments ? end_with(repair, result) : end(repair);
}

void repair_take_interrupt(struct repair *repair, const struct call *call, struct call_site site,
                           int64_t result, int64_t began_ns)
{
    const struct task_position before = repair->before;
    begin(repair, call, site);
    repair->result = result;
    repair->began_ns = began_ns ?: repair->began_ns;
    const bool is_cut = !is_restart_code(result) && repair_may_be_needed(repair, result) &&
                        arch_confirm_stopped_call(repair->tid, &repair->call, &before);
    if (is_cut && result < 0 && (began_ns || needs_other_arguments(call)))
        restart(repair);
    else if (is_restart_code(result) || (is_cut && result < 0 && arch_ask_for_restart(repair->tid)))
        repair->phase = PHASE_RESTARTING;
    else if (is_cut && result < 0)
        rewind_call(repair);
    else if (!is_cut || !plan_step(repair, WOKEN_SURELY))
        end(repair);
}

bool repair_take_entry(struct repair *repair, const struct call *call, struct call_site site)
{
    const bool is_restart =
        repair->phase == PHASE_RESTARTING && site.pc == repair->site.pc &&
        (call->id.number == repair->call.id.number || call_is(call, "restart_syscall"));
    if (is_restart || repair->phase == PHASE_REWOUND) {
        repair->phase = PHASE_IN_CALL;
        repair->entered_ns = clock_now_ns();
        return false;
    }
    begin(repair, call, site);
    return true;
}

bool repair_give_up(struct repair *repair)
{
    if (repair->phase == PHASE_REWOUND)
        return end_with(repair, repair->result);
    return repair->phase == PHASE_RESTARTING && end(repair);
}
