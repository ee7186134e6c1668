#pragma once

/* One thread under ptrace, and the call that it is in. */

#include "libcore/instruments/syscalls/tracer.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/ptrace/stop.h"
#include "libcore/process/call_paths.h"

struct ptrace_thread {
    struct raw_thread thread;
    bool is_deferred; /* not attached yet, since that could leave it stuck */
    bool has_entry;   /* we saw its call begin */
    bool awaits_exec;
    bool is_wanted; /* its call is one to send */
    bool has_executed;
    uint64_t stops, stops_at_entry;

    int schedule_fd;
    struct task_schedule schedule; /* at the call's entry */
    struct call_paths paths;
    struct registers registers; /* without an ABI if the stack was not copied */
    struct buffer stack;
    uint64_t stack_address;
    struct usage_sums usage; /* when we attached */
};

/* `is_new` says that the thread has been traced since it started. */
struct ptrace_thread *ptrace_thread_new(const struct trace_plan *plan, pid_t pid, pid_t tid,
                                        bool is_new);
void ptrace_thread_free(struct ptrace_thread *thread);
void ptrace_thread_read_names(struct ptrace_thread *thread);

/* These two are for while it is stopped. */
void ptrace_thread_enter(struct ptrace_thread *thread, const struct trace_plan *plan,
                         struct stopper *stopper, const struct stop *stop);
/* Whether there is a call to send. It borrows from the thread. */
bool ptrace_thread_exit(struct ptrace_thread *thread, const struct trace_plan *plan, int64_t result,
                        struct raw_call *call);

void ptrace_thread_describe(struct ptrace_thread *thread, int64_t result, struct raw_call *call);
/* Adds what the thread has used since we attached. */
void ptrace_thread_add_usage(const struct ptrace_thread *thread, struct usage_sums *sums);
