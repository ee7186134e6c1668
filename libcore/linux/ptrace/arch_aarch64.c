#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "libcore/linux/arch.h"
#include "libcore/linux/ptrace/arch.h"

enum { CALL_NUMBER_REGISTER = 8, SVC_SIZE = 4, NO_CALL = -1 };
#define SVC_INSTRUCTION 0xd4000001

const bool arch_handles_compat = false, arch_keeps_arguments = false;
const struct memory_copy arch_call_instruction = {.bytes = "\x01\0\0\xd4", .size = SVC_SIZE};

/* False also for a 32-bit thread, which has fewer. */
static bool transfer(int request, pid_t tid, struct user_regs_struct *all)
{
    struct iovec room = {all, sizeof *all};
    return ptrace(request, tid, (long)NT_PRSTATUS, &room) == 0 && room.iov_len == sizeof *all;
}

static bool set_call_number(pid_t tid, int number)
{
    return ptrace(PTRACE_SETREGSET, tid, (long)NT_ARM_SYSTEM_CALL,
                  &(struct iovec){&number, sizeof number}) == 0;
}

bool arch_read_stopped_registers(pid_t tid, struct registers *registers)
{
    struct user_regs_struct all;
    uint64_t values[sizeof all / sizeof(uint64_t)];
    if (!transfer(PTRACE_GETREGSET, tid, &all))
        return false;
    *registers = arch_registers_from_perf(memcpy(values, &all, sizeof all), false);
    return true;
}

static bool is_svc(pid_t tid, uint64_t address)
{
    return (uint32_t)ptrace(PTRACE_PEEKTEXT, tid, address, NULL) == SVC_INSTRUCTION;
}

/*
 * By the time of such a stop the kernel has forgotten the call. One that it will restart is back at
 * its instruction. One that is over has its result in place of its first argument.
 */
bool arch_read_stopped_call(pid_t tid, UNUSED bool compat, struct task_position *position,
                            int64_t *result)
{
    struct user_regs_struct all;
    if (!transfer(PTRACE_GETREGSET, tid, &all))
        return false;
    const bool restarts = is_svc(tid, all.pc);
    *position = (struct task_position){.in_call = restarts || is_svc(tid, all.pc - SVC_SIZE),
                                       .number = (uint32_t)all.regs[CALL_NUMBER_REGISTER],
                                       .sp = all.sp,
                                       .pc = restarts ? all.pc + SVC_SIZE : all.pc};
    memcpy(position->arguments, all.regs, sizeof position->arguments);
    *result = restarts ? -ERESTARTSYS : (int64_t)all.regs[0];
    return true;
}

/* A thread that has been pointed at a handler is somewhere else. */
bool arch_confirm_stopped_call(pid_t tid, struct call *call, const struct task_position *before)
{
    struct user_regs_struct all;
    if (!before->in_call || !transfer(PTRACE_GETREGSET, tid, &all) || before->pc != all.pc ||
        before->sp != all.sp || before->number != call->id.number ||
        memcmp(before->arguments + 1, all.regs + 1, sizeof before->arguments - sizeof *all.regs) !=
            0)
        return false;
    call->arguments[0] = before->arguments[0];
    return true;
}

bool arch_ask_for_restart(UNUSED pid_t tid)
{
    return false;
}

/* Without a call's number, the kernel does not look for a restart code in x0. */
static bool set_registers(pid_t tid, uint64_t pc, const struct call *call, uint64_t x0)
{
    struct user_regs_struct all;
    if (!transfer(PTRACE_GETREGSET, tid, &all))
        return false;
    memcpy(all.regs, call->arguments, sizeof call->arguments);
    all.regs[0] = x0;
    all.regs[CALL_NUMBER_REGISTER] = call->id.number;
    all.pc = pc;
    return transfer(PTRACE_SETREGSET, tid, &all) && set_call_number(tid, NO_CALL);
}

bool arch_rewind_to_call(pid_t tid, uint64_t pc, const struct call *call)
{
    return set_registers(tid, pc - SVC_SIZE, call, call->arguments[0]);
}

bool arch_return_from_call(pid_t tid, uint64_t pc, const struct call *call, int64_t result)
{
    return set_registers(tid, pc, call, (uint64_t)result);
}
