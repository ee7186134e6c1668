#include "tui/restore.h"

#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "libcore/base/loop.h"
#include "libcore/base/text.h"

/* Every signal that ends a process and is not handled by the loop. */
static const int fatal_signals[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT,   SIGBUS,  SIGFPE,
                                    SIGSEGV, SIGUSR1, SIGUSR2, SIGALRM,   SIGXCPU, SIGVTALRM,
                                    SIGPROF, SIGIO,   SIGPWR,  SIGSTKFLT, SIGSYS};

static struct {
    bool is_armed;
    int fd;
    struct termios modes;
    char reset[256];
    struct sigaction former[NSIG];
} saved;

void restore_now(void)
{
    if (!saved.is_armed)
        return;
    if (poll(&(struct pollfd){saved.fd, POLLOUT, 0}, 1, 0) > 0)
        (void)!write(saved.fd, saved.reset, strlen(saved.reset));
    tcsetattr(saved.fd, TCSANOW, &saved.modes);
}

/* The former action then takes its course: a core dump, or a sanitizer's report. */
static void restore_and_die(int number, siginfo_t *info, UNUSED void *context)
{
    if (number == SIGALRM && info->si_code == SI_KERNEL && !loop_was_interrupted())
        return;
    restore_now();
    sigaction(number, &saved.former[number], NULL);
    /* A fault comes again by itself on return, with its address. */
    const bool recurs = info->si_code > 0 && (number == SIGSEGV || number == SIGBUS);
    if (!recurs)
        raise(number);
}

void restore_arm(int fd, const struct termios *modes, const char *reset)
{
    /* A stack that has overflowed leaves no room for a handler. */
    static char spare_stack[1 << 16];
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && present.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);

    saved.fd = fd;
    saved.modes = *modes;
    text_copy(saved.reset, sizeof saved.reset, reset);
    saved.is_armed = true;
    const struct sigaction action = {.sa_sigaction = restore_and_die,
                                     .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        const int number = fatal_signals[i];
        sigaction(number, NULL, &saved.former[number]);
        if (saved.former[number].sa_handler != SIG_IGN)
            sigaction(number, &action, NULL);
    }
}

void restore_disarm(void)
{
    saved.is_armed = false;
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &saved.former[fatal_signals[i]], NULL);
}

void restore_watch_writes(bool on)
{
    const struct timeval period = {.tv_usec = on ? 500000 : 0};
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}
