#include "libcore/linux/ptrace/signals.h"

#include <signal.h>

#include "libcore/base/parse.h"
#include "libcore/linux/proc/procfs.h"

static uint64_t parse_set(const char *status, const char *label)
{
    const char *text = strstr(status, label);
    uint64_t set = 0;
    if (text && (text += strlen(label)))
        scan_hex(&text, &set);
    return set;
}

struct signal_sets signals_read(pid_t tid)
{
    AUTO_BUFFER struct buffer status = {0};
    proc_read_all(proc_path(tid, 0, "status").text, &status);
    const char *text = buffer_text(&status);
    return (struct signal_sets){
        .pending = parse_set(text, "\nSigPnd:") | parse_set(text, "\nShdPnd:"),
        .own_pending = parse_set(text, "\nSigPnd:"),
        .blocked = parse_set(text, "\nSigBlk:"),
        .ignored = parse_set(text, "\nSigIgn:"),
        .caught = parse_set(text, "\nSigCgt:"),
    };
}

bool signals_are_addressed_to(pid_t pid, pid_t tid)
{
    char children[16];
    return tid == pid ||
           (proc_read(proc_path(pid, tid, "children").text, children, sizeof children) &&
            *children);
}

uint64_t signals_handled(struct signal_sets sets)
{
    enum { LIBC_CANCEL = 32, LIBC_SETXID };
    const uint64_t for_one_thread = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) |
                                    SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS) |
                                    SIGNAL_BIT(LIBC_CANCEL) | SIGNAL_BIT(LIBC_SETXID);
    return sets.caught & ~for_one_thread & ~sets.blocked;
}

uint64_t signals_ignored(struct signal_sets sets)
{
    const uint64_t by_default =
        SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH);
    return (sets.ignored | (by_default & ~sets.caught)) & ~sets.blocked;
}
