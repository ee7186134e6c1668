#include "libcore/linux/ptrace/wakeup.h"

#include "libcore/linux/arch.h"
#include "libcore/linux/proc/remote_memory.h"
#include "libcore/linux/ptrace/timeout.h"
#include "libcore/linux/ptrace/transfer.h"

static bool is_restarted_exactly(const struct call *call)
{
    return syscall_maps_memory(syscall_find(call->id)) ||
           call_is_among(call, " futex futex_time64 futex_wait futex_waitv restart_syscall"
                               " nanosleep clock_nanosleep clock_nanosleep_time64 poll ppoll"
                               " ppoll_time64 select _newselect pselect6 pselect6_time64 pause"
                               " rt_sigsuspend sigsuspend wait4 waitid waitpid msgrcv msgsnd"
                               " mq_timedreceive mq_timedreceive_time64 mq_timedsend"
                               " mq_timedsend_time64 ");
}

enum wakeup_effect wakeup_effect_of_call(const struct call_context *context)
{
    const struct call *call = &context->call;
    const enum file_type type = context->file.type;
    const bool waits_on_file =
        transfer_direction(call) || call_is_among(call, " accept accept4 connect ");
    if (is_restarted_exactly(call))
        return WAKEUP_UNNOTICED;
    if (waits_on_file && (type == FILE_REGULAR || type == FILE_OTHER))
        return WAKEUP_UNKNOWN;
    if (transfer_may_be_partial(context))
        return WAKEUP_CUTS_TRANSFER;
    const int64_t timeout_ns = timeout_of_call(context, false).duration_ns;
    if (timeout_ns)
        return timeout_ns == TIMEOUT_UNKNOWN ? WAKEUP_UNKNOWN : WAKEUP_RESETS_TIMEOUT;
    return waits_on_file ? WAKEUP_UNNOTICED : WAKEUP_FAILS;
}

static struct call call_at(const struct task_position *position)
{
    struct call call = {.id = syscall_id(position->number, arch_position_is_compat(position))};
    memcpy(call.arguments, position->arguments, sizeof call.arguments);
    return call;
}

/* Outside a call it is in a page fault, or stopped. Without a stack it is io_uring's. */
bool wakeup_is_known_unnoticed(const struct task_position *position)
{
    const struct call call = call_at(position);
    return !position->in_call || !position->sp || is_restarted_exactly(&call);
}

enum wakeup_effect wakeup_read_effect(pid_t tid, const struct task_position *position)
{
    if (wakeup_is_known_unnoticed(position))
        return WAKEUP_UNNOTICED;
    struct remote_window window;
    const struct call call = call_at(position);
    const struct call_context context =
        call_read_context(tid, &call, memory_of_thread(&window, tid));
    return wakeup_effect_of_call(&context);
}
