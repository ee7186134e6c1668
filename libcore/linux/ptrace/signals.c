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

bool signals_ignored_can_wake(pid_t tid)
{
    const uint64_t ignored_by_default =
        SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH);
    const struct signal_sets sets = signals_read(tid);
    return (sets.ignored | (ignored_by_default & ~sets.caught)) & ~sets.blocked;
}
