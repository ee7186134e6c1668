#pragma once

/*
 * The only code that stops and resumes threads with ptrace.
 *
 * A stop wakes a thread as a signal does, and so does a signal that a traced thread ignores. Either
 * can end a call early. This module repairs such calls (repair.h) and passes signals on by itself,
 * so its user sees only the stops that it has asked for, and each call once.
 *
 * It belongs in a helper process whose signals are blocked, and which ends in stopper_exit():
 * a repair can outlast the tool, and only by our exit does the kernel let go of a thread without
 * waking it. Which threads may be stopped is for the user to decide, by wakeup.h and
 * stop_evidence.h.
 */

#include "libcore/base/map.h"
#include "libcore/linux/proc/process_checks.h"
#include "libcore/linux/proc/wait.h"
#include "libcore/linux/ptrace/call.h"
#include "libcore/linux/ptrace/sleep_start.h"

enum trace_role {
    ROLE_FOLLOW, /* its calls are reported, and so are those of all that it starts */
    ROLE_STOP,   /* it is to stop once */
    /* The same for a recipient of signals (signals.h). No other is let go before it. */
    ROLE_STOP_RECIPIENT,
    /* The last two protect a thread from a signal that is meant for a stopped recipient. */
    ROLE_TRACE_CALL,    /* it is stopped once, unreported, and traced until its call has returned */
    ROLE_TRACE_SIGNALS, /* it is traced without being woken, so only our exit can let go of it */
};

enum stop_kind {
    STOP_FIRST, /* the one that attaching or interrupting brings about */
    STOP_GONE,  /* or, unless it is followed, it has executed a program and is released */
    /* The rest come only from a thread that is followed. */
    STOP_CALL_ENTRY,
    STOP_CALL_EXIT,
    STOP_EXEC,
    STOP_THREAD_EXIT,
    STOP_OTHER, /* as for a thread that was born traced */
};

struct stop {
    pid_t tid;
    enum stop_kind kind;
    uint32_t count; /* how often it has stopped since it was last reported, with this time */

    struct task_position position; /* STOP_FIRST */
    bool is_job_stopped;           /* STOP_FIRST */
    bool resumes_call;             /* STOP_FIRST, STOP_CALL_ENTRY: it began before we came */
    struct call call;              /* if it is in one */
    int64_t result;                /* STOP_CALL_EXIT */
    pid_t former_tid;              /* STOP_EXEC: a thread that execs takes the main one's id */
};

/* It has to resume or release the thread, unless that has gone. Only STOP_FIRST may be put off. */
struct stop_handler {
    void (*take)(void *context, const struct stop *stop);
    void *context;
};

/* Zero is one that traces nobody. A process can have only one. */
struct stopper {
    struct map tracees;         /* by tid */
    VEC(struct raw_stop) queue; /* collected from the kernel, and not served yet */
    pid_list repairing;         /* those whose repair is open */
    size_t awaited;             /* threads that have yet to reach their STOP_FIRST */
    uint64_t signals;           /* how many have been passed on */
    size_t recipients;
    /* Optional: the main thread. Handled signals that our stops send astray are left for it. */
    pid_t main_tid;
    uint64_t main_turns; /* how often it had been on a CPU when it was released */
    /* Repairs that could not be exact, for the user to tell of and clear. */
    bool has_restarted_blindly; /* a call whose timeout, if any, is unknown */
    bool has_shortened_batch;   /* a wait for several io_uring completions now waits for one */
    bool is_ending;             /* set it to have each thread let go as it stops */
};

/*
 * The first three roles bring about a STOP_FIRST. Fails with EAGAIN while its process is in an
 * exec, which may need the threads that are stopped to go on, and with EBUSY while it is in a call
 * that we watch.
 */
bool stopper_attach(struct stopper *stopper, pid_t tid, enum trace_role role);
/* With ROLE_TRACE_SIGNALS. `sleep` gives the deadline, should a signal end its wait. */
bool stopper_trace_signals(struct stopper *stopper, pid_t tid, struct sleep_start sleep);
bool stopper_traces(const struct stopper *stopper, pid_t tid);
/* Words the failure of the last attach, and returns false. */
bool stopper_fail_attach(pid_t pid, pid_t tid, struct error *error);
/* Brings about another STOP_FIRST in a thread that was resumed. */
void stopper_interrupt(struct stopper *stopper, pid_t tid);

/* Serves the threads that have stopped; if none has, waits for one until that time. */
bool stopper_serve(struct stopper *stopper, struct stop_handler handler, int64_t until_ns);
/* When it has to be served even if no thread stops, or NEVER_NS. */
int64_t stopper_next_deadline(const struct stopper *stopper);

/* The thread goes on, unless job control has stopped it, and stays traced. */
void stopper_resume(struct stopper *stopper, pid_t tid);
/* Lets go of a thread, stopped or not, as soon as that is harmless. It is not reported again. */
void stopper_release(struct stopper *stopper, pid_t tid);
/* The same, and wakes one that is blocked, so that another tracer can have it. */
void stopper_hand_over(struct stopper *stopper, pid_t tid);
/*
 * Before a stopped recipient is released: lets a ROLE_TRACE_SIGNALS thread take the signal that has
 * woken it, since it stops only if it does. Not from within a handler.
 */
void stopper_drain_signals(struct stopper *stopper, pid_t recipient);
/*
 * With `main_tid`, after that thread has been released: resumes the ROLE_TRACE_CALL threads, and
 * serves them until each is back in its call without having taken a signal of the main thread's.
 */
void stopper_settle(struct stopper *stopper);
/* Releases all threads, waits for the repairs however long they take, and ends this process. */
_Noreturn void stopper_exit(struct stopper *stopper);

/*
 * Before a step that may block for good: has this process killed a second from now, so that the
 * threads can go on; or calls that off. While a repair is open, being killed would do more harm.
 */
void stopper_limit_wait(const struct stopper *stopper, bool is_limited);
/* Keeps the time of that kill, or 0, in shared memory, for the helper's parent to tell it by. */
void stopper_share_kill_time(int64_t *kill_time_ns);
static inline bool stopper_has_timed_out(int64_t kill_time_ns)
{
    return kill_time_ns && clock_now_ns() >= kill_time_ns;
}
/* Reads memory within that limit. */
size_t stopper_read_memory(void *stopper, pid_t tid, uint64_t address, void *out, size_t size);

/* A register set of a stopped thread, as NT_PRSTATUS. Returns its size, or 0. */
size_t stopper_read_register_set(pid_t tid, int set, void *out, size_t capacity);
