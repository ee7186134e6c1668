#include "libcore/instruments/sampler/blocked.h"

#include <errno.h>
#include <stdio.h>

#include "libcore/linux/arch.h"

static struct frame frame_of_label(struct sampling *sampling, uint32_t module, const char *text,
                                   size_t length)
{
    const size_t count = sampling->labels.entries.count;
    const uint32_t index = intern(&sampling->labels, text, length);
    if (index == count)
        event_send(sampling->sink,
                   (struct event){.kind = EVENT_LABEL,
                                  .text = sampling->labels.entries.items[index].bytes});
    return (struct frame){.offset = sampling->first_label + index, .module = module};
}

/* Lines like "[<0>] do_wait+0x5c/0xe0". Returns how many frames there are. */
static size_t parse_kernel_frames(struct sampling *sampling, const char *stack,
                                  struct frame *frames)
{
    size_t depth = 0;
    while (depth < MAX_KERNEL_FRAMES && (stack = strstr(stack, "] "))) {
        stack += strlen("] ");
        frames[depth++] =
            frame_of_label(sampling, MODULE_KERNEL_LABEL, stack, strcspn(stack, "+.\n"));
        stack += strcspn(stack, "\n");
    }
    return depth;
}

static bool read_kernel_stack(struct sampler *sampler, pid_t tid, char *text, size_t capacity)
{
    struct sampling *sampling = sampler->sampling;
    if (sampling->lacks_kernel_stacks)
        return false;
    const bool succeeded =
        proc_read(proc_path(sampler->process.id.pid, tid, "stack").text, text, capacity);
    sampling->lacks_kernel_stacks = !succeeded && (errno == EACCES || errno == EPERM);
    return succeeded;
}

void blocked_describe(struct sampler *sampler, struct sampled_thread *thread,
                      const struct thread_facts *facts, const char *kernel_stack)
{
    struct sampling *sampling = sampler->sampling;
    const char *call = wait_call(facts)->name, *channel = facts->wait_channel;
    struct frame frames[MAX_KERNEL_FRAMES + 2];
    size_t depth = parse_kernel_frames(sampling, kernel_stack ?: "", frames);
    if (depth == 0 && *channel)
        frames[depth++] = frame_of_label(sampling, MODULE_KERNEL_LABEL, channel, strlen(channel));
    char label[64];
    snprintf(label, sizeof label, "[state %c%s%s]", facts->state, call ? ", in " : "", call ?: "");
    frames[depth++] = frame_of_label(sampling, MODULE_LABEL, label, strlen(label));
    frames[depth++] = frame_of_pseudo(PSEUDO_BLOCKED_UNSEEN);
    frame_list_set(&thread->blocked_stack, frames, depth);
}

/* A thread whose position cannot be had, or that has no user side, as io_uring's have none. */
static bool probe_state(struct sampler *sampler, struct sampled_thread *thread)
{
    const pid_t pid = sampler->process.id.pid;
    struct task_stat stat;
    char text[READER_SMALL_FILE];
    const bool is_read = proc_read_stat(pid, thread->tid, &stat);
    if (!is_read || task_is_dead(&stat)) {
        sampler_end_thread(sampler, thread);
        return true;
    }
    if (stat.state == 'R')
        return false;
    struct thread_facts facts = {.state = stat.state};
    proc_read(proc_path(pid, thread->tid, "wchan").text, text, sizeof text);
    proc_parse_channel(text, facts.wait_channel);
    blocked_describe(sampler, thread, &facts,
                     read_kernel_stack(sampler, thread->tid, text, sizeof text) ? text : NULL);
    return true;
}

/* A lock names its owner as the process's own PID namespace does. */
static pid_t find_owner(const struct sampler *sampler, pid_t inner_tid)
{
    if (!inner_tid || !sampler->has_inner_ids)
        return inner_tid;
    struct sampled_thread *const *owner =
        vec_find(thread, &sampler->threads, (*thread)->inner_tid == inner_tid);
    return owner ? (*owner)->tid : 0;
}

static struct lock_wait find_mutex(const struct sampler *sampler, pid_t tid,
                                   const struct task_position *position)
{
    const struct thread_facts facts = {.pid = sampler->process.id.pid,
                                       .tid = tid,
                                       .state = 'S',
                                       .has_position = true,
                                       .position = *position};
    const uint64_t address = position->arguments[0];
    char bytes[MUTEX_SIZE];
    const pid_t owner =
        wait_may_be_mutex(&facts) && remote_read(tid, address, bytes, sizeof bytes) == sizeof bytes
            ? wait_mutex_owner(&facts, bytes)
            : 0;
    return (struct lock_wait){.address = owner ? address : 0, .owner = find_owner(sampler, owner)};
}

/* A wait for the GIL has its own line in a report. */
static struct lock_wait find_lock(const struct sampler *sampler,
                                  const struct thread_snapshot *thread,
                                  const struct task_position *position, enum gil_state gil,
                                  struct runtime_wait *wait)
{
    if (gil == GIL_AWAITED)
        return (struct lock_wait){0};
    const struct lock_wait mutex = find_mutex(sampler, thread->tid, position);
    if (mutex.address || !sampler->followed->runtimes)
        return mutex;
    *wait =
        unwinder_explain_wait(&sampler->sampling->unwinder, sampler->followed, thread, position);
    return (struct lock_wait){.address = wait->kind == RUNTIME_WAIT_LOCK ? wait->address : 0,
                              .owner = find_owner(sampler, wait->owner),
                              .is_owner_inferred = wait->is_owner_inferred,
                              .is_of_runtime = wait->kind == RUNTIME_WAIT_LOCK};
}

/*
 * A runtime makes many of its program's waits at one native position. So to be there again proves
 * nothing, unless the thread has had no turn on a CPU meanwhile. 0 if there is no runtime.
 */
static uint64_t count_turns(const struct sampler *sampler, pid_t tid)
{
    runtime_set_find(&sampler->sampling->unwinder.runtimes, sampler->followed);
    return sampler->followed->runtimes ? proc_read_schedule(sampler->process.id.pid, tid).turns : 0;
}

bool blocked_probe(struct sampler *sampler, struct sampled_thread *thread)
{
    struct sampling *sampling = sampler->sampling;
    const pid_t pid = sampler->process.id.pid, tid = thread->tid;
    struct task_position position, afterwards;
    const uint64_t turns = count_turns(sampler, tid);
    const bool readable = proc_read_position(pid, tid, &position);
    if (!readable && (errno == EPERM || errno == EACCES) && sampler->method == &by_perf)
        sampling_notify(sampling, YAMA_NOTICE);
    if (!readable || (!position.running && !position.sp))
        return probe_state(sampler, thread);
    if (position.running)
        return false;

    char text[READER_SMALL_FILE];
    struct frame kernel[MAX_KERNEL_FRAMES];
    const bool is_compat = code_map_is_compat(&sampler->followed->space.code, position.pc);
    const struct thread_snapshot state = {
        .tid = tid,
        .registers = arch_registers_from_position(&position, is_compat),
        .memory = memory_of_thread(&sampling->window, tid),
        .moment = MOMENT_NOW,
        .kernel_frames = kernel,
        .kernel_depth = read_kernel_stack(sampler, tid, text, sizeof text)
                            ? parse_kernel_frames(sampling, text, kernel)
                            : 0};
    const struct captured_stack *stack =
        unwinder_capture(&sampling->unwinder, sampler->followed, &state);
    struct runtime_wait wait = {0};
    const struct lock_wait lock = find_lock(sampler, &state, &position, stack->gil, &wait);
    if (!proc_read_position(pid, tid, &afterwards) ||
        !proc_position_equal(&position, &afterwards) ||
        (turns && count_turns(sampler, tid) != turns))
        return false;
    sampler_keep_stack(sampler, thread, stack, false);
    thread->lock = lock;
    thread->dependence = (struct dependence){
        .awaited = wait.has_timeout ? 0 : lock.owner,
        .needs_analysis = (lock.address && !lock.is_of_runtime) || wait.has_owner_ended};
    stop_history_note_sleep(&thread->history, &position, wait.kind == RUNTIME_WAIT_IDLE);
    return true;
}
