/* Under --guard, SIGSEGV comes to us first, whatever handler the program sets. */

#include <signal.h>
#include <ucontext.h>

#include "libcore/preload/malloc/preload.h"

static struct sigaction program_action;
static bool is_watching;

static int set_real_action(int number, const struct sigaction *action, struct sigaction *old)
{
    return NEXT_NAMED(sigaction, "sigaction")(number, action, old);
}

/* A walk looks just before each address, as it must for one that a call returns to. */
static struct caller interrupted(const mcontext_t *context)
{
#ifdef __x86_64__
    const greg_t *registers = context->gregs;
    return (struct caller){.pc = (uintptr_t)registers[REG_RIP] + 1,
                           .sp = (uintptr_t)registers[REG_RSP],
                           .fp = (uintptr_t)registers[REG_RBP]};
#else
    return (struct caller){.pc = context->pc + 1,
                           .sp = context->sp,
                           .fp = context->regs[29],
                           .link = context->regs[30]};
#endif
}

/* Returning runs the instruction again, so the process dies of it, and a core file shows it. */
static void take_fault(int number, siginfo_t *info, void *context)
{
    const bool was_sent = info->si_code <= 0;
    if (!was_sent && guard_owns((uintptr_t)info->si_addr)) {
        const struct caller caller = interrupted(&((const ucontext_t *)context)->uc_mcontext);
        message_report(ALLOC_LOG_BAD_ACCESS, (uintptr_t)info->si_addr, 0, &caller);
    } else if (program_action.sa_handler != SIG_DFL && program_action.sa_handler != SIG_IGN) {
        program_action.sa_sigaction(number, info, context);
        return;
    } else if (was_sent && program_action.sa_handler == SIG_IGN) {
        return;
    }
    set_real_action(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (was_sent)
        raise(number);
}

static int watch(void)
{
    struct sigaction ours = program_action;
    ours.sa_sigaction = take_fault;
    ours.sa_flags |= SA_SIGINFO;
    return set_real_action(SIGSEGV, &ours, NULL);
}

void faults_start(void)
{
    is_watching = set_real_action(SIGSEGV, NULL, &program_action) == 0 && watch() == 0;
}

EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (number != SIGSEGV || !is_watching)
        return set_real_action(number, action, old);
    const struct sigaction before = program_action;
    if (action)
        program_action = *action;
    if (old)
        *old = before;
    return action ? watch() : 0;
}

static sighandler_t set_handler(int number, sighandler_t handler, unsigned flags)
{
    struct sigaction old;
    return sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = (int)flags},
                     &old) == 0
               ? old.sa_handler
               : SIG_ERR;
}

/* glibc has each of these under a second name. Strict ISO C gets the second of them. */
EXPORTED sighandler_t signal(int number, sighandler_t handler)
{
    return number == SIGSEGV && is_watching ? set_handler(number, handler, SA_RESTART)
                                            : ssignal(number, handler);
}

EXPORTED sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return number == SIGSEGV && is_watching
               ? set_handler(number, handler, SA_RESETHAND | SA_NODEFER)
               : sysv_signal(number, handler);
}
