#include <sys/ptrace.h>
#include <sys/user.h>

#include "libcore/linux/arch.h"
#include "libcore/linux/ptrace/arch.h"

/* The 32-bit vDSO has an int 0x80 before the place where its faster calls return. */
enum { CALL_SIZE = 2, SYSCALL_INSTRUCTION = 0x050f, INT_80_INSTRUCTION = 0x80cd };

const bool arch_handles_compat = true, arch_keeps_arguments = true;
const struct memory_copy arch_call_instruction = {.bytes = "\x0f\x05", .size = CALL_SIZE};

static bool read_all(pid_t tid, struct user_regs_struct *all)
{
    return ptrace(PTRACE_GETREGS, tid, NULL, all) == 0;
}

static unsigned long long *argument_of(struct user_regs_struct *all, bool compat, size_t index)
{
    unsigned long long *const registers[2][SYSCALL_ARGUMENTS] = {
        [false] = {&all->rdi, &all->rsi, &all->rdx, &all->r10, &all->r8, &all->r9},
        [true] = {&all->rbx, &all->rcx, &all->rdx, &all->rsi, &all->rdi, &all->rbp},
    };
    return registers[compat][index];
}

bool arch_read_stopped_registers(pid_t tid, struct registers *registers)
{
    uint64_t words[sizeof(struct user_regs_struct) / sizeof(uint64_t)];
    if (ptrace(PTRACE_GETREGS, tid, NULL, words) < 0)
        return false;
    *registers = arch_registers_from_kernel(words);
    return true;
}

bool arch_read_stopped_call(pid_t tid, bool compat, struct task_position *position, int64_t *result)
{
    struct user_regs_struct all;
    if (!read_all(tid, &all))
        return false;
    *position = (struct task_position){.in_call = (int32_t)all.orig_rax >= 0,
                                       .number = (uint32_t)all.orig_rax,
                                       .sp = all.rsp,
                                       .pc = all.rip};
    for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
        position->arguments[i] = *argument_of(&all, compat, i) & (compat ? UINT32_MAX : UINT64_MAX);
    *result = compat ? (int32_t)all.rax : (int64_t)all.rax;
    return true;
}

/* The call's number is still there when the thread has been pointed at a signal's handler. */
bool arch_confirm_stopped_call(pid_t tid, UNUSED struct call *call,
                               UNUSED const struct task_position *before)
{
    struct user_regs_struct all;
    if (!read_all(tid, &all))
        return false;
    const uint64_t code = (uint64_t)ptrace(PTRACE_PEEKTEXT, tid, all.rip - CALL_SIZE, NULL);
    return (uint16_t)code == SYSCALL_INSTRUCTION || (uint16_t)code == INT_80_INSTRUCTION;
}

bool arch_ask_for_restart(pid_t tid)
{
    return ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), (long)-ERESTARTNOHAND) ==
           0;
}

/* Without a call's number, the kernel does not look for a restart code in rax. */
static bool set_registers(pid_t tid, uint64_t pc, const struct call *call, uint64_t rax)
{
    const bool compat = call->id.table == TABLE_COMPAT;
    struct user_regs_struct all;
    if (!read_all(tid, &all))
        return false;
    for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++) {
        unsigned long long *argument = argument_of(&all, compat, i);
        *argument =
            compat ? *argument >> 32 << 32 | (uint32_t)call->arguments[i] : call->arguments[i];
    }
    all.orig_rax = UINT64_MAX;
    all.rax = rax;
    all.rip = pc;
    return ptrace(PTRACE_SETREGS, tid, NULL, &all) == 0;
}

bool arch_rewind_to_call(pid_t tid, uint64_t pc, const struct call *call)
{
    return set_registers(tid, pc - CALL_SIZE, call, call->id.number);
}

bool arch_return_from_call(pid_t tid, uint64_t pc, const struct call *call, int64_t result)
{
    return set_registers(tid, pc, call, (uint64_t)result);
}
