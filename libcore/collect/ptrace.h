#pragma once

/*
 * Stops and resumes threads with as little for them to notice as ptrace allows. The way to let go
 * is to exit: the kernel then detaches without interrupting any call. So this belongs in a helper
 * process, whose SIGCHLD is blocked.
 */

#include "libcore/collect/target.h"
#include "libcore/data/wait.h"

/*
 * Makes the thread stop soon. `follows` takes in its calls' events, and all that it starts. Fails
 * with EAGAIN while its process is in an exec, which may need the threads that are stopped to go
 * on.
 */
bool ptrace_attach(pid_t tid, bool follows);
/* Brings about a STOP_TRAP. For one that is stopped, that comes right after it is resumed. */
bool ptrace_interrupt(pid_t tid);
/* Words the failure of the last attach, and returns false. */
bool ptrace_fail(pid_t pid, pid_t tid, struct error *error);
/* Whether stopping it now would leave it stuck for good, or cut short a transfer. */
bool ptrace_would_harm(const struct thread_facts *facts, const struct syscall *call);

enum stop_kind {
    STOP_GONE,
    STOP_CALL,   /* at a call's entry or exit */
    STOP_SIGNAL, /* about to take a signal */
    STOP_GROUP,  /* stopped by job control */
    STOP_TRAP,   /* interrupted by us, continued, or newly born */
    STOP_EXEC,
    STOP_EXIT,
    STOP_OTHER,
};

struct stop {
    pid_t tid;
    enum stop_kind kind;
    int signal;
};

/*
 * A thread that has stopped, or false if none has. STOP_SIGNAL is given again until it is resumed:
 * taking that news would lose the signal, were we killed before passing it on.
 */
bool ptrace_next_stop(struct stop *stop);
/* Sleeps until some thread may have stopped. */
void ptrace_await_stop(int64_t until_ns);

enum resumption { RESUME_TO_CALL, RESUME_FREELY, RESUME_AND_DETACH };
/* Passes on its signal, and leaves it stopped if job control did that. */
void ptrace_resume(const struct stop *stop, enum resumption how);

/* The call of a thread in STOP_CALL. */
struct stopped_call {
    bool is_entry;
    struct syscall_id id;                  /* at the entry */
    uint64_t arguments[SYSCALL_ARGUMENTS]; /* at the entry */
    int64_t result;                        /* at the exit */
};

bool ptrace_read_call(pid_t tid, struct stopped_call *call);
/* The thread's id before it executed a program, in STOP_EXEC. */
pid_t ptrace_former_tid(pid_t tid);

/*
 * In STOP_TRAP, STOP_GROUP or STOP_SIGNAL: a call that has just failed with EINTR is made to go on,
 * unless a handler runs. Returns whether the thread is in a call that will go on, and which. `call`
 * is zero, or the entry of the last call that the thread was known to be in.
 */
bool ptrace_mend_call(pid_t tid, struct stopped_call *call);

/* Has this process killed a second from now, so that the threads can go on; or calls that off. */
bool ptrace_limit_wait(bool is_limited);
/* Reads memory within that limit. */
size_t ptrace_read_memory(void *unused, pid_t tid, uint64_t address, void *out, size_t size);
