#include "libcore/instruments/syscalls/ptrace_thread.h"

#include <fcntl.h>
#include <unistd.h>

#include "libcore/linux/proc/fdinfo.h"
#include "libcore/linux/ptrace/arch.h"

enum { RED_ZONE = 128 };

static bool read_usage(const struct raw_thread *thread, struct usage_sums *usage)
{
    char text[4096];
    struct task_stat stat;
    struct task_schedule schedule = {0};
    uint64_t voluntary = 0;
    *usage = (struct usage_sums){.alive_ns = (uint64_t)clock_now_ns()};
    if (!proc_read_stat(thread->pid, thread->tid, &stat) ||
        !proc_read(proc_path(thread->pid, thread->tid, "status").text, text, sizeof text))
        return false;
    proc_field(text, "voluntary_ctxt_switches:", &voluntary);
    proc_field(text, "nonvoluntary_ctxt_switches:", &usage->preemptions);
    if (!proc_read(proc_path(thread->pid, thread->tid, "schedstat").text, text, sizeof text) ||
        !proc_parse_schedule(text, &schedule))
        schedule.cpu_ns = stat.cpu_ticks * (uint64_t)(SECOND_NS / sysconf(_SC_CLK_TCK));
    usage->switches = voluntary + usage->preemptions;
    usage->faults = stat.minor_faults + stat.major_faults;
    usage->major_faults = stat.major_faults;
    usage->cpu_ns = schedule.cpu_ns;
    usage->ticks = stat.cpu_ticks;
    usage->system_ticks = stat.system_ticks;
    return true;
}

/* Each ptrace stop is a context switch that we caused, so those are subtracted. */
void ptrace_thread_add_usage(const struct ptrace_thread *thread, struct usage_sums *sums)
{
    const struct usage_sums *before = &thread->usage;
    struct usage_sums now;
    if (!read_usage(&thread->thread, &now))
        return;
    const uint64_t preemptions = growth(before->preemptions, now.preemptions);
    sums->switches += MAX(growth(before->switches + thread->stops, now.switches), preemptions);
    sums->preemptions += preemptions;
    sums->faults += growth(before->faults, now.faults);
    sums->major_faults += growth(before->major_faults, now.major_faults);
    sums->cpu_ns += growth(before->cpu_ns, now.cpu_ns);
    sums->alive_ns += growth(before->alive_ns, now.alive_ns);
    sums->ticks += growth(before->ticks, now.ticks);
    sums->system_ticks += growth(before->system_ticks, now.system_ticks);
}

void ptrace_thread_read_names(struct ptrace_thread *thread)
{
    proc_read_name(thread->thread.pid, thread->thread.tid, thread->thread.name);
    proc_read_name(thread->thread.pid, 0, thread->thread.process_name);
}

struct ptrace_thread *ptrace_thread_new(const struct trace_plan *plan, pid_t pid, pid_t tid,
                                        bool is_new)
{
    struct ptrace_thread *thread =
        NEW(struct ptrace_thread, .thread = {.pid = pid, .tid = tid}, .is_deferred = !is_new,
            .schedule_fd = -1, .usage.alive_ns = (uint64_t)clock_now_ns());
    ptrace_thread_read_names(thread);
    if (plan->totals && !is_new)
        read_usage(&thread->thread, &thread->usage);
    return thread;
}

void ptrace_thread_free(struct ptrace_thread *thread)
{
    if (!thread)
        return;
    close_fd(&thread->schedule_fd);
    call_paths_free(&thread->paths);
    buffer_free(&thread->stack);
    free(thread);
}

/* It is exact while the thread is stopped. Zero where it cannot be had. */
static struct task_schedule read_schedule(struct ptrace_thread *thread)
{
    struct task_schedule schedule = {0};
    char text[96] = "";
    if (thread->schedule_fd < 0)
        thread->schedule_fd =
            open(proc_path(thread->thread.pid, thread->thread.tid, "schedstat").text,
                 O_RDONLY | O_CLOEXEC);
    return pread(thread->schedule_fd, text, sizeof text - 1, 0) > 0 &&
                   proc_parse_schedule(text, &schedule)
               ? schedule
               : (struct task_schedule){0};
}

static void copy_stack(struct ptrace_thread *thread, struct stopper *stopper)
{
    const pid_t tid = thread->thread.tid;
    if (!arch_read_stopped_registers(tid, &thread->registers))
        return;
    thread->stack.size = 0;
    thread->stack_address = thread->registers.values[thread->registers.abi->sp] - RED_ZONE;
    thread->stack.size = stopper_read_memory(stopper, tid, thread->stack_address,
                                             buffer_reserve(&thread->stack, MAX_CALL_STACK_SIZE),
                                             MAX_CALL_STACK_SIZE);
}

void ptrace_thread_enter(struct ptrace_thread *thread, const struct trace_plan *plan,
                         struct stopper *stopper, const struct stop *stop)
{
    struct raw_thread *raw = &thread->thread;
    const struct syscall *syscall = syscall_find(stop->call.id);
    if (thread->awaits_exec && !(syscall->traits & CALL_EXECUTES)) {
        raw->in_call = false;
        return;
    }
    if (thread->awaits_exec && plan->totals) {
        read_usage(raw, &thread->usage);
        thread->stops = 0;
    }
    thread->awaits_exec = false;
    raw->id = stop->call.id;
    memcpy(raw->arguments, stop->call.arguments, sizeof raw->arguments);
    raw->in_call = true;
    thread->registers.abi = NULL;
    thread->is_wanted = plan->totals || (syscall_is_shown(syscall) &&
                                         !syscall_maps_no_file(syscall, raw->arguments));
    if (!plan->totals && thread->is_wanted) {
        call_paths_read(&thread->paths, raw->tid, raw->id, raw->arguments,
                        (struct memory_source){stopper_read_memory, stopper});
        if (plan->stacks && trace_plan_wants(plan, raw->id))
            copy_stack(thread, stopper);
    }
    if (thread->is_wanted)
        thread->schedule = read_schedule(thread);
    thread->has_entry = true;
    thread->stops_at_entry = thread->stops;
    raw->entered_ns = stop->resumes_call ? 0 : clock_now_ns();
}

void ptrace_thread_describe(struct ptrace_thread *thread, int64_t result, struct raw_call *call)
{
    const struct raw_thread *raw = &thread->thread;
    *call = (struct raw_call){
        .pid = raw->pid,
        .tid = raw->tid,
        .process_name = raw->process_name,
        .id = raw->id,
        .result = result,
        .elapsed_ns = -1,
        .position = -1,
        .registers = thread->registers.abi ? &thread->registers : NULL,
        .stack = {.address = thread->stack_address,
                  .bytes = thread->stack.data,
                  .size = thread->stack.size},
    };
    memcpy(call->arguments, raw->arguments, sizeof call->arguments);
    call_paths_apply(&thread->paths, call);
}

/* /proc does not say what kind of file it is, and one that has no position stays at 0. */
static int64_t read_position(const struct raw_call *call)
{
    const char *path = call->paths[0].text;
    struct fdinfo info;
    return path && *path == '/' && strncmp(path, "/dev/", strlen("/dev/")) != 0 &&
                   fdinfo_read(&info, call->tid, (int)call->arguments[0]) && info.position
               ? (int64_t)info.position
               : -1;
}

/* If it was scheduled only after our stops, it never waited, and only its CPU time counts. */
static void time_call(struct ptrace_thread *thread, int64_t now_ns, struct raw_call *call)
{
    const struct task_schedule before = thread->schedule, after = read_schedule(thread);
    call->time_ns = thread->thread.entered_ns ?: now_ns;
    if (!thread->thread.entered_ns)
        return;
    call->elapsed_ns = now_ns - call->time_ns;
    if (!before.turns || !after.turns)
        return;
    const int64_t cpu_ns = MIN((int64_t)(after.cpu_ns - before.cpu_ns), call->elapsed_ns);
    call->waited = after.turns - before.turns > thread->stops - thread->stops_at_entry;
    call->elapsed_ns = call->waited ? call->elapsed_ns : cpu_ns;
    call->wait_ns = call->elapsed_ns - cpu_ns;
}

bool ptrace_thread_exit(struct ptrace_thread *thread, const struct trace_plan *plan, int64_t result,
                        struct raw_call *call)
{
    const int64_t now_ns = clock_now_ns();
    struct raw_thread *raw = &thread->thread;
    const bool is_wanted = raw->in_call && thread->has_entry && thread->is_wanted;
    raw->calls += raw->in_call;
    raw->in_call = thread->has_entry = false;
    if (!is_wanted)
        return false;
    ptrace_thread_describe(thread, result, call);
    time_call(thread, now_ns, call);
    if (!plan->totals && syscall_find(raw->id)->traits & CALL_ADVANCES && result >= 0)
        call->position = read_position(call);
    return true;
}
